"""Three ways to use threads: many items at once, a producer that runs ahead, and a consumer that follows."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice, repeat, takewhile
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

_END: Any = object()


def map_ordered(function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 2) -> Iterator[R]:
    """`map` on threads, in order. Each thread has at most `ahead` items waiting or in progress."""
    rest = iter(items)
    first = list(islice(rest, 2 if threads > 1 else 0))
    is_worth_threads = len(first) == 2
    # Through an iterator, which lets go of the list: the items may be large.
    rest, first = chain(iter(first), rest), []
    yield from _on_pool(function, rest, threads, threads * ahead) if is_worth_threads else map(function, rest)


def prefetched(items: Iterable[T], threads: int, ahead: int = 3) -> Iterator[T]:
    """The same items, made ahead of their use on another thread if there is one to spare."""
    if threads <= 1:
        yield from items
        return
    made = _on_pool(lambda source: next(source, _END), repeat(iter(items)), 1, ahead + 1)
    yield from takewhile(lambda item: item is not _END, made)


@contextmanager
def in_background(
    function: Callable[P, object], threads: int, behind: int = 2
) -> Iterator[Callable[P, object]]:
    """Yield a stand-in whose calls run in order on another thread, if there is one to spare.

    The caller waits when it is more than `behind` calls ahead. All calls have ended when the block has.
    """
    if threads <= 1:
        yield function
        return
    pending: deque[Future[object]] = deque()

    def hand_over(*arguments: P.args, **keywords: P.kwargs) -> None:
        pending.append(pool.submit(function, *arguments, **keywords))
        if len(pending) > behind:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield hand_over
    for call in pending:
        call.result()


def _on_pool(function: Callable[[T], R], items: Iterable[T], threads: int, in_flight: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
