"""The span record that every reader produces."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tailrace.sdk.arrays import Array, scramble
from tailrace.sdk.arrow import number_pairs
from tailrace.traces.layout import BUCKETS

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
        ("duration", "f8"),  # NaN until graphs are built, if the input gave none.
        ("endpoint", "i8"),  # The address of a Zipkin span's host. See `pack_endpoint`.
        ("name", "i4"),
        ("split", "u1"),
        ("label", "u1"),
        ("is_database", "?"),
        ("flags", "u1"),
    ]
)
#: The bits of `flags`. All but FAILED are for Zipkin, whose spans arrive in parts and may share an id.
FAILED, ZIPKIN, SHARED, CLIENT, SERVER, MERGED_AWAY = (1 << bit for bit in range(6))
#: The bits of `endpoint` that stand for the IPv4 address, the IPv6 address and the port. 0 means not given.
ENDPOINT_PARTS = (0x7FFFFF << 40, 0xFFFFFF << 16, 0xFFFF)
#: What Zipkin shows for a span that names no service.
NO_SERVICE = "unknown"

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


def trace_hash(spans: Array, seed: int = 0) -> Array:
    return scramble(scramble(spans["trace_high"] ^ scramble(np.array([seed]))) ^ spans["trace_low"])


def bucket_of(spans: Array) -> Array:
    """By the low half of the trace id, so that spans whose id was cut to 64 bits meet the rest."""
    low = spans["trace_low"]
    return (scramble(np.where(low == 0, spans["trace_high"], low)) & (BUCKETS - 1)).astype(np.uint16)


def pack_endpoint(ipv4: str | None, ipv6: str | None, port: int | None) -> int:
    """Only equality matters, so each address is kept as a checksum."""
    first, second = (zlib.crc32(text.encode()) % 0x7FFFFF + 1 if text else 0 for text in (ipv4, ipv6))
    return first << 40 | second << 16 | (port or 0) & 0xFFFF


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
