"""Stop an action at its Nth write, to kill it there or to let another action come between."""

import fcntl
import os
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from unittest.mock import patch

from tailrace.sdk.storage import conditional

_CHANGES = {"os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "shutil.rmtree"}
_watchers = []


class Killed(BaseException):
    pass


@cache
def _install_hook():
    def hook(event, details):
        if _watchers and (event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))):
            _watchers[-1]([os.fspath(part) for part in details[:2] if isinstance(part, str | os.PathLike)])

    sys.addaudithook(hook)


@contextmanager
def _before_each_write(folder, react):
    """Writes under `folder` count, and conditional writes to a store. Heartbeats come by the clock."""
    put_if = conditional._put_if

    def watch(paths):
        if any(path.startswith(str(folder)) and "/progress/" not in path for path in paths):
            react()

    def put(*arguments):
        react()
        return put_if(*arguments)

    _install_hook()
    _watchers.append(watch)
    try:
        with patch.object(conditional, "_put_if", put):
            yield
    finally:
        _watchers.pop()


@contextmanager
def killed_at(folder, nth):
    """No write succeeds from the Nth on, so nothing can tidy up. Yields a list with an item for each try."""
    writes = []

    def react():
        writes.append(None)
        if len(writes) >= nth:
            raise Killed

    with suppress(Killed), _before_each_write(folder, react):
        yield writes


@contextmanager
def interrupted_at(folder, nth, other):
    """Call `other` before the Nth write that no lock protects. Yields a list with an item for each."""
    writes, locks, flock = [], [], fcntl.flock

    def lock(file, operation):
        flock(file, operation)
        locks.append(file)

    def react():
        if threading.current_thread() is threading.main_thread() and all(file.closed for file in locks):
            writes.append(None)
            if len(writes) == nth:
                other()

    with patch.object(fcntl, "flock", lock), _before_each_write(folder, react):
        yield writes
