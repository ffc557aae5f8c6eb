"""Temporary names that say which process made them, so that what a killed one left can be removed."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_TEMPORARY = re.compile(r"(?:\..*\.)?tailrace-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}", re.DOTALL)

#: A process looks through a folder of more names than this only once, or writing n files would take
#: n * n steps.
_CROWDED = 1000
_crowded: set[Path] = set()


@cache
def host_tag() -> str:
    """The same for processes that can see each other's ids: on one machine, and in one container."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.islink("/proc/self/ns/pid") else ""
    return f"{zlib.crc32((os.uname().nodename + namespace).encode()):08x}"


def process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def is_temporary(name: str) -> bool:
    """Whether a relative name is, or lies in, one of these temporary files or folders."""
    return any(_TEMPORARY.fullmatch(part) for part in name.split("/"))


def temporary_path(folder: Path, prefix: str = "") -> Path:
    """A new name in `folder`. What dead processes left there is removed."""
    if folder not in _crowded:
        _remove_leftovers(folder)
    return folder / f"{prefix}tailrace-{host_tag()}-{os.getpid()}-{secrets.token_hex(4)}"


def _remove_leftovers(folder: Path) -> None:
    names = os.listdir(folder)
    if len(names) > _CROWDED:
        _crowded.add(folder)
    for name in names:
        match = _TEMPORARY.fullmatch(name) if "tailrace-" in name else None
        if match and match["host"] == host_tag() and not process_exists(int(match["pid"])):
            with suppress(OSError):  # It is another user's.
                remove_local(folder / name)


def remove_local(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder under $TMPDIR, removed when the block ends."""
    folder = temporary_path(Path(tempfile.gettempdir()))
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        remove_local(folder)
