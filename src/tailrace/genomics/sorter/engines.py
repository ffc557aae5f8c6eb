"""The two engines of the sort. TensorFlow takes seconds to load, so NumPy orders a small input.

It also stands in while TensorFlow loads. Both sort stably by the same keys, and so give the same bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from itertools import takewhile
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.options import Order
from tailrace.genomics.records.batches import REVERSE, Records
from tailrace.genomics.sorter import tensors
from tailrace.genomics.sorter.keys import UNPLACED, name_words
from tailrace.sdk.arrays import Ints
from tailrace.sdk.threads import map_ordered

R = TypeVar("R")

#: The most bytes of records that are ordered without TensorFlow: about 1.5 million short reads. Sorting
#: and writing them takes no longer than loading it.
SMALL_BYTES = 512 << 20


class Engine(Protocol):
    """The module `tensors` is one, and describes these functions."""

    def device(self) -> str: ...

    def permutation(self, records: Records, order: Order) -> NDArray[np.int32]: ...

    def count_below(self, sequences: Sequence[Ints], splitters: Ints) -> Ints: ...

    def drive(self, stage: Callable[[int], R], count: int, threads: int) -> Generator[R]: ...


class _NumPy:
    def device(self) -> str:
        return ""

    def permutation(self, records: Records, order: Order) -> NDArray[np.int32]:
        if order != "coordinate":
            return np.lexsort(name_words(records, order)[::-1]).astype(np.int32)
        contig, position, flag = (
            records.fields[name].astype(np.int64) for name in ("contig", "position", "flag")
        )
        keys = contig % (UNPLACED + 1) * (1 << 33) + (position + 1) * 2 + flag // REVERSE % 2
        return np.argsort(keys, kind="stable").astype(np.int32)

    def count_below(self, sequences: Sequence[Ints], splitters: Ints) -> Ints:
        return np.array([np.searchsorted(values, splitters) for values in sequences], np.int64)

    def drive(self, stage: Callable[[int], R], count: int, threads: int) -> Generator[R]:
        yield from map_ordered(stage, range(count), threads)


class _Loading:
    """TensorFlow from the moment that it has loaded. Only `device` waits for that."""

    @property
    def _ready(self) -> Engine:
        return tensors if tensors.is_loaded() else _NumPy()

    def device(self) -> str:
        return tensors.device()

    def permutation(self, records: Records, order: Order) -> NDArray[np.int32]:
        return self._ready.permutation(records, order)

    def count_below(self, sequences: Sequence[Ints], splitters: Ints) -> Ints:
        return self._ready.count_below(sequences, splitters)

    def drive(self, stage: Callable[[int], R], count: int, threads: int) -> Generator[R]:
        done = 0
        for result in map_ordered(stage, takewhile(lambda _: not tensors.is_loaded(), range(count)), threads):
            yield result
            done += 1
        if done < count:
            yield from tensors.drive(lambda number: stage(done + number), count - done, threads)


def engine_for(record_bytes: int) -> Engine:
    """If that is TensorFlow, it starts to load in the background."""
    if record_bytes <= SMALL_BYTES:
        return _NumPy()
    tensors.preload()
    return _Loading()
