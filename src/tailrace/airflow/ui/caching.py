"""Keeps slow answers for a while. Tasks depend on the API server too, so open pages must not keep it busy."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

#: An answer is kept this many times as long as it took, so a small workspace is always fresh.
_KEPT_PER_SECOND = 10
_LONGEST = 30.0


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    expires: float = 0
    value: Any = None


_entries: dict[Hashable, _Entry] = {}
_lock = threading.Lock()


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """Requests that come together wait for one computation."""
    with _lock:
        for old in [k for k, e in _entries.items() if e.expires < time.monotonic() and not e.lock.locked()]:
            del _entries[old]
        entry = _entries.setdefault(key, _Entry())
    with entry.lock:
        if entry.expires <= (started := time.monotonic()):
            entry.value = compute()
            ended = time.monotonic()
            entry.expires = ended + min(_KEPT_PER_SECOND * (ended - started), _LONGEST)
        return entry.value
