"""Group a stage's work into shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def share_out(items: Sequence[T], sizes: Sequence[float], count: int) -> list[list[T]]:
    """Cut `items` into `count` groups of neighbours with about equal sizes, or one for each item if fewer."""
    groups: list[list[T]] = []
    size_left, room = sum(sizes), 0.0
    for index, (item, size) in enumerate(zip(items, sizes, strict=True)):
        groups_left = count - len(groups)
        if not groups or (groups_left and (size / 2 > room or len(items) - index <= groups_left)):
            groups.append([])
            room = size_left / groups_left
        groups[-1].append(item)
        size_left, room = size_left - size, room - size
    return groups
