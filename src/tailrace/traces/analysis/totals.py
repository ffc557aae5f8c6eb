"""Running sums and a few example traces for each key, in memory that does not grow with the spans."""

from __future__ import annotations

from copy import copy
from functools import cached_property

import numpy as np

from tailrace.sdk.arrays import NONE, Array, join_records, ranges, records, runs
from tailrace.sdk.arrow import number_after
from tailrace.traces.readers.span_ids import format_trace_id

_CODE_BITS = 21
_EXAMPLES = 6
_EXAMPLE = np.dtype([("row", "i8"), ("merit", "f8"), ("high", "i8"), ("low", "i8"), ("tag", "i8")])


def pack(*operations: Array | int) -> Array:
    """One key for up to three operations' codes, any of which may be NONE."""
    key = np.int64(0)
    for codes in operations:
        key = key << _CODE_BITS | (codes + 1)
    return np.asarray(key)


def unpack(key: int, count: int) -> list[int]:
    return [(key >> _CODE_BITS * place & (1 << _CODE_BITS) - 1) - 1 for place in reversed(range(count))]


def without_last(keys: Array) -> Array:
    return keys >> _CODE_BITS


def last_of(keys: Array) -> Array:
    return (keys & (1 << _CODE_BITS) - 1) - 1


class Totals:
    """For each key: `count` observations in `traces` traces, and the sums of some values."""

    def __init__(self, *values: str) -> None:
        self._keys = np.zeros(0, np.int64)
        self._sums = {name: np.zeros(0) for name in ("count", "traces", *values)}
        self._examples, self._to_beat = np.zeros(0, _EXAMPLE), np.zeros(0)
        self._offered: list[Array] = []

    def add(self, keys: Array, traces: Array, **values: Array) -> Array:
        """Each batch must hold whole traces. Returns the keys' rows."""
        known, rows = number_after(self._keys, keys)
        self._keys = known
        pairs = np.sort(traces << 32 | rows)
        added = {name: np.bincount(rows, column, len(known)) for name, column in values.items()}
        added["count"] = np.bincount(rows, minlength=len(known))
        added["traces"] = np.bincount(pairs[runs(pairs)[0]] & 0xFFFFFFFF, minlength=len(known))
        for name, sums in self._sums.items():
            self._sums[name] = np.pad(sums, (0, len(known) - len(sums))) + added[name]
        return rows

    def offer_examples(
        self, rows: Array, merits: Array, trace_ids: Array, traces: Array, tags: Array | None = None
    ) -> None:
        """Keep the traces with the highest merit for each row. A tag is kept with its example."""
        self._to_beat = np.pad(
            self._to_beat, (0, len(self._keys) - len(self._to_beat)), constant_values=-np.inf
        )
        better = np.flatnonzero(merits > self._to_beat[rows])
        high, low = trace_ids[traces[better]].T
        offered = records(_EXAMPLE, len(better), row=rows[better], merit=merits[better], high=high, low=low)
        offered["tag"] = 0 if tags is None else tags[better]
        self._offered = [*self._offered, offered]
        if sum(map(len, self._offered)) > len(self._examples):
            self._keep_best_examples()

    def _keep_best_examples(self) -> None:
        examples, self._offered = join_records([self._examples, *self._offered]), []
        examples = examples.take(np.lexsort((-examples["merit"], examples["row"])))
        starts, sizes = runs(examples["row"])
        self._examples = examples.take(ranges(starts, np.minimum(sizes, _EXAMPLES)))
        last = examples[starts[sizes >= _EXAMPLES] + _EXAMPLES - 1]
        self._to_beat[last["row"]] = last["merit"]

    @cached_property
    def keys(self) -> Array:
        """Sorted. Read this only after the last `add`."""
        return np.sort(self._keys)

    @cached_property
    def _order(self) -> Array:
        return np.append(np.argsort(self._keys), NONE)

    def _rows(self, keys: Array) -> Array:
        places = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, 0)[places] == keys, self._order[places], NONE)

    def at(self, keys: Array) -> dict[str, Array]:
        """The sums for each of `keys`, which are 0 for a key that never came."""
        rows = self._rows(keys)
        if not len(self._keys):
            return {name: np.zeros(len(keys)) for name in self._sums}
        return {name: sums[rows] * (rows != NONE) for name, sums in self._sums.items()}

    def scaled(self, share: float) -> Totals:
        """As if only that share of the traces had been seen."""
        scaled = copy(self)
        scaled._sums = {name: sums * share for name, sums in self._sums.items()}
        return scaled

    def examples(self, key: int, without_tag: int = 0) -> list[str]:
        """Trace ids, best first, apart from those whose tag has a bit of `without_tag`."""
        if self._offered:
            self._keep_best_examples()
        row = int(self._rows(np.array([key]))[0])
        found = self._examples[slice(*np.searchsorted(self._examples["row"], [row, row + 1]))]
        listed = found[found["tag"] & without_tag == 0][["high", "low"]].tolist()
        return list(dict.fromkeys(format_trace_id(*halves) for halves in listed))
