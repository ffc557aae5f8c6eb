"""Share out the blocks of many streams among threads."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class BlockQueue(Generic[T]):
    """Gives each thread a stream of its own while there are any, then lets threads share the last ones."""

    def __init__(self, streams: Iterable[Iterator[T]]) -> None:
        self.is_closed = False
        self._unstarted, self._lock = iter(streams), threading.Lock()
        self._started: dict[Iterator[T], threading.Lock] = {}

    def blocks(self) -> Iterator[T]:
        """Each thread calls this once."""
        while not self.is_closed and (chosen := self._choose()):
            stream, lock = chosen
            while not self.is_closed:
                with lock:
                    block = next(stream, None)
                if block is None:
                    break
                yield block
            with self._lock:
                self._started.pop(stream, None)

    def _choose(self) -> tuple[Iterator[T], threading.Lock] | None:
        with self._lock:
            stream = next(self._unstarted, None) or next(iter(self._started), None)
            if stream is None:
                return None
            # It goes to the back of the queue, so that the next idle thread helps with another stream.
            lock = self._started[stream] = self._started.pop(stream, threading.Lock())
            return stream, lock
