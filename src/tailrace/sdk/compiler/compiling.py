"""How long this process has spent compiling kernels. Light to import: `kernels.py` reports to it."""

from __future__ import annotations

import os
import sys
import threading
import time

NOTICE = "Compiling kernels, which later runs reuse. `tailrace compile` does this ahead of time."

_lock = threading.Lock()
_depth = 0  # Compiling a kernel also compiles those that it calls.
_started = 0.0
_seconds = 0.0


def seconds_compiling() -> float:
    """The time so far, including a compilation that is still going on. Loading cached code does not count."""
    with _lock:
        return _seconds + (time.monotonic() - _started if _depth else 0.0)


def compilation_started() -> None:
    global _depth, _started
    with _lock:
        is_first = not _started
        if not _depth:
            _started = time.monotonic()
        _depth += 1
    # Like the progress bar, this is only for a person who is waiting. The bar replaces `sys.stderr`.
    if is_first and os.isatty(2):
        print(NOTICE, file=sys.stderr, flush=True)


def compilation_ended() -> None:
    global _depth, _seconds
    with _lock:
        _depth -= 1
        if not _depth:
            _seconds += time.monotonic() - _started
