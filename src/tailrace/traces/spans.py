"""The span record that every importer produces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tailrace.sdk.arrays import Array, scramble
from tailrace.sdk.arrow import number_pairs

#: A service and an operation.
Name: TypeAlias = tuple[str, str]

SPAN = np.dtype(
    [
        ("position", "i8"),  # The input file's index, then the line or the span's number in it.
        ("trace_high", "i8"),
        ("trace_low", "i8"),
        ("span_id", "i8"),
        ("parent_id", "i8"),
        ("start", "i8"),  # Microseconds since 1970.
        ("duration", "f8"),
        ("name", "i4"),
        ("split", "u1"),
        ("label", "u1"),
        ("is_database", "?"),
        ("is_shared", "?"),  # A Zipkin server span that has its client's id.
    ]
)
SPAN_ASIDE = np.dtype([*SPAN.descr, ("reason", "i8")])
LINE_BITS = 40

#: The years 1 to 9999, which Python's datetime holds.
FIRST_START, LAST_START = -62_135_596_800_000_000, 253_402_300_799_999_999
#: Later than any real start, so that a trace's earliest start ignores it.
NO_START = LAST_START + 1
#: Far above any real duration, and low enough that sums of squares stay finite.
MAX_DURATION = 1e30

#: Why a span is not stored. A span's fate is an index into this, or STORED.
REASONS = (
    "database_row",
    "unknown_operation",
    "mixed_labels",
    "duplicate",
    "cycle",
    "orphan",
    "too_small",
    "too_large",
)
DATABASE_ROW, UNKNOWN_OPERATION, MIXED_LABELS, DUPLICATE, CYCLE, ORPHAN, TOO_SMALL, TOO_LARGE, STORED = range(
    9
)


@dataclass(frozen=True)
class SpanBatch:
    """Each span's `name` is an index into `names`."""

    spans: Array
    names: list[Name]
    size: int  #: About how many bytes of text they came from.
    untimed: int = 0  #: Spans that came without a start or a duration.


def trace_hash(spans: Array, seed: int = 0) -> Array:
    return scramble(scramble(spans["trace_high"] ^ scramble(np.array([seed]))) ^ spans["trace_low"])


def number_traces(spans: Array) -> tuple[Array, int]:
    """Number the trace ids in order of appearance. Also returns how many there are."""
    high, low = spans["trace_high"], spans["trace_low"]
    # A trace's rows mostly lie together, so only the first of each run is looked up.
    firsts = np.flatnonzero(np.append(len(spans) > 0, (high[1:] != high[:-1]) | (low[1:] != low[:-1])))
    numbers, count = number_pairs(high[firsts], low[firsts])
    return np.repeat(numbers, np.diff(firsts, append=len(spans))), count


def to_microseconds(nanoseconds: Array) -> Array:
    """Rounded half to even."""
    whole, rest = np.divmod(nanoseconds, 1000)
    return whole + (rest + (whole & 1) > 500)
