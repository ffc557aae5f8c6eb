"""Keeps slow answers for a while. Tasks depend on the API server too, so open pages must not keep it busy."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from cachetools import TLRUCache, cached

from tailrace.sdk.storage.locations import Location, list_files

T = TypeVar("T")

_LONGEST_SECONDS = 30.0
#: File systems round a folder's time, so two changes this close may leave the same one.
_UNSETTLED_SECONDS = 2


def remembered(key: Hashable, compute: Callable[[], T], *, times: float = 10) -> T:
    """An answer is kept so many `times` as long as it took, so a small workspace is always fresh.

    Requests that come together wait for one computation.
    """
    return _timed(key, compute, times)[0]


@cached(
    TLRUCache(256, ttu=lambda key, answer, now: now + answer[1]),
    key=lambda key, compute, times: key,
    condition=threading.Condition(),
)
def _timed(key: Hashable, compute: Callable[[], Any], times: float) -> tuple[Any, float]:
    started = time.monotonic()
    return compute(), min(times * (time.monotonic() - started), _LONGEST_SECONDS)


def folder_stamp(folder: Location) -> Hashable:
    """A value that changes when a file directly in the folder is added, replaced or removed."""
    if not isinstance(folder, Path):
        return hash(tuple((file.name, file.stamp) for file in list_files(folder, recursive=False)))
    try:
        changed = folder.stat().st_mtime
    except OSError:
        return None
    return changed, abs(time.time() - changed) < _UNSETTLED_SECONDS
