"""Threads for batches of counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from tailrace.core.resources import map_ordered

T = TypeVar("T")
R = TypeVar("R")


def map_batches(function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 2) -> Iterator[R]:
    """`map_ordered` that starts no threads for one item, which is all that a small file's tables have."""
    rest = iter(items)
    first = list(islice(rest, 2))
    yield from map_ordered(function, chain(first, rest), threads if first[1:] else 1, ahead)
