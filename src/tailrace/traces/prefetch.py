"""Run one step of a chain of generators on a thread of its own."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_AHEAD = 3


def prefetched(items: Iterable[T], threads: int) -> Iterator[T]:
    """The same items, none of them None, made ahead of their use if there is a thread to spare."""
    if threads <= 1:
        yield from items
        return
    source, pool = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, source, None) for _ in range(_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, source, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
