"""Running totals and latency figures for each key, in memory that does not grow with the spans."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import Array, offsets_of, runs
from tailrace.sdk.arrow import number_after
from tailrace.traces.spans import possible_durations

FIGURES = ("mean_latency", "std_latency", "p50_latency", "p99_latency", "max_latency")
# Percentiles come from counts of latencies cut to ten binary places, so they are at most 0.1 % low.
_DROPPED_BITS = 13
_PENDING_LATENCIES = 1 << 20


class Columns:
    """Columns of figures, with a row for each key in order of appearance.

    Values are added one by one, so a sum does not depend on how they were divided into batches.
    """

    def __init__(self, **empty: float) -> None:
        self.keys = np.zeros(0, np.int64)
        self._empty = empty
        self.columns = {name: np.full(0, value) for name, value in empty.items()}

    def rows_of(self, keys: Array) -> Array:
        known = len(self.keys)
        self.keys, rows = number_after(self.keys, keys)
        for name, column in self.columns.items():
            self.columns[name] = np.concatenate([column, np.full(len(self.keys) - known, self._empty[name])])
        return rows

    def add(self, name: str, rows: Array, values: Array | int, combine: np.ufunc = np.add) -> None:
        column = self.columns[name]
        combine.at(
            column, rows, values if isinstance(values, int) else np.ascontiguousarray(values, column.dtype)
        )

    def mean(self, name: str, count: str) -> Array:
        """NaN where the count is 0."""
        return self.columns[name] / np.where(self.columns[count], self.columns[count], np.nan)


class Latencies(Columns):
    """Untimed values are in no figure. A key that has no others gets NaN."""

    def __init__(self, **empty: float) -> None:
        super().__init__(**empty, timed=0, origin=np.nan, sum=0.0, squares=0.0, least=np.nan, longest=np.nan)
        self._bins, self._counts = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._pending: list[Array] = []

    def add_latencies(self, rows: Array, latencies: Array, longest: Array | None = None) -> None:
        latencies = possible_durations(latencies) + 0.0  # Adding 0 takes the sign off -0.0.
        self.add("longest", rows, latencies if longest is None else longest, np.fmax)
        if np.isnan(latencies).any():
            rows, latencies = rows[~np.isnan(latencies)], latencies[~np.isnan(latencies)]
        # Sums of differences from a key's first value keep a small deviation from drowning in a large mean.
        origins = self.columns["origin"]
        firsts = np.flatnonzero(np.isnan(origins)[rows])[::-1]
        origins[rows[firsts]] = latencies[firsts]
        differences = latencies - origins[rows]
        self.add("timed", rows, 1)
        self.add("sum", rows, differences)
        self.add("squares", rows, differences**2)
        self.add("least", rows, latencies, np.fmin)
        self._pending.append(rows << 32 | latencies.astype(np.float32).view(np.uint32) >> _DROPPED_BITS)
        if sum(map(len, self._pending)) > _PENDING_LATENCIES:
            self._count_pending()

    def _count_pending(self) -> None:
        if not self._pending:
            return
        bins, counts = np.unique(np.concatenate(self._pending), return_counts=True)
        if len(self._bins):
            bins, counts = np.concatenate([self._bins, bins]), np.concatenate([self._counts, counts])
            order = np.argsort(bins, kind="stable")  # Which merges two sorted runs in one pass.
            firsts, _ = runs(bins[order])
            bins, counts = bins[order[firsts]], np.add.reduceat(counts[order], firsts)
        self._bins, self._counts, self._pending = bins, counts, []

    def percentiles(self, percents: tuple[int, ...], groups: Array, count: int) -> list[Array]:
        """By nearest rank, for each of `count` groups. `groups` gives the group of each row."""
        self._count_pending()
        keys = groups[self._bins >> 32] << 32 | self._bins & 0xFFFFFFFF
        order = np.argsort(keys, kind="stable")
        values = np.append((keys[order] << _DROPPED_BITS).astype(np.uint32).view(np.float32), np.nan)
        sizes, least = (
            np.bincount(groups, self.columns["timed"], count).astype(np.int64),
            np.full(count, np.nan),
        )
        np.fmin.at(least, groups, self.columns["least"])
        ranks = (offsets_of(sizes)[:-1] - (-sizes * percent // 100) for percent in percents)
        below = np.cumsum(self._counts[order])
        return [np.maximum(values[np.searchsorted(below, rank)], least) for rank in ranks]

    def figures(self) -> dict[str, Array]:
        shift, rows = self.mean("sum", "timed"), np.arange(len(self.keys))
        spread = np.sqrt(np.maximum(self.mean("squares", "timed") - shift**2, 0))
        figures = self.columns["origin"] + shift, spread, *self.percentiles((50, 99), rows, len(rows))
        return dict(zip(FIGURES, (*figures, self.columns["longest"]), strict=True))
