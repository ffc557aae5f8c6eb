"""Tell the runner which files a shard wrote or removed, while other shards work in the same folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tailrace.sdk.storage.locations import Location

# Not a context variable, which the threads of a stage would not inherit.
_watchers: dict[object, tuple[Sequence[Location], set[str]]] = {}


def note_change(path: Location) -> None:
    for folders, changed in list(_watchers.values()):
        for folder in folders:
            if str(path).startswith(f"{folder}/"):
                changed.add(folder.name + str(path).removeprefix(str(folder)))


@contextmanager
def watching(*folders: Location) -> Iterator[set[str]]:
    """Yield what this process writes or removes in `folders` through `atomic`, as `<folder's
    name>/<name>`.
    """
    key, changed = object(), set[str]()
    _watchers[key] = folders, changed
    try:
        yield changed
    finally:
        del _watchers[key]
