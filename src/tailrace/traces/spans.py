"""The span record that every reader produces."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from tailrace.sdk.arrays import Array, scramble
from tailrace.sdk.arrow import number_pairs
from tailrace.traces.layout import BUCKETS, STORES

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
        ("duration", "f8"),  # Milliseconds, or NaN if the span is untimed.
        ("endpoint", "i8"),  # The address of a Zipkin span's host. See `pack_endpoint`.
        ("name", "i4"),
        ("split", "u1"),
        ("label", "u1"),
        ("is_database", "?"),
        ("flags", "u1"),
    ]
)
#: The bits of `flags`. A SHARED span is a server with its client's id. MERGED_AWAY is a further part of a
#: Zipkin span. A row of TRACEVAE's table is not repaired, so that it gives TraceVAE's own graphs.
FAILED, ZIPKIN, SHARED, CLIENT, SERVER, MERGED_AWAY, CONSUMER, TRACEVAE = (1 << bit for bit in range(8))
KINDS = {"client": CLIENT, "server": SERVER, "consumer": CONSUMER}
_NUMBERED_KINDS = {"2": SERVER, "3": CLIENT, "5": CONSUMER}  # As OTLP and Go number them.
#: The bits of `endpoint` that stand for the IPv4 address, the IPv6 address and the port. 0 means not given.
ENDPOINT_PARTS = (0x7FFFFF << 40, 0xFFFFFF << 16, 0xFFFF)
#: What Zipkin shows for a span that names no service.
NO_SERVICE = "unknown"

SPAN_ASIDE = np.dtype([*SPAN.descr, ("reason", "i8")])
_OUTCOME = [
    ("caller", "i4"),  # The name of its parent, or NONE.
    ("store", "u1"),  # An index into STORES, or NO_STORE.
    ("fate", "u1"),
    ("begins_node", "u2"),
]
#: A span once its graph is built. What became of it takes the place of `endpoint`, so SPAN can be viewed so.
BUILT_SPAN = np.dtype([new for old in SPAN.descr for new in (_OUTCOME if old[0] == "endpoint" else [old])])
NO_STORE = len(STORES)
LINE_BITS = 40

#: The years 1 to 9999, which Python's datetime holds.
FIRST_START, LAST_START = -62_135_596_800_000_000, 253_402_300_799_999_999
#: Later than any real start, so that a trace's earliest start ignores it.
NO_START = LAST_START + 1
#: Far above any real duration, and low enough that sums of squares stay finite.
MAX_DURATION = 1e30
#: A span that lasts longer comes from a clock that stepped back, or from a time that was never set.
YEAR_MS = 365 * 86_400_000

#: Above this share of the spans, a loss or an oddity is a doubt.
MUCH = 0.05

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
    "failed_trace",
    "training_anomaly",
)
DATABASE_ROW, UNKNOWN_OPERATION, MIXED_LABELS, DUPLICATE, CYCLE, ORPHAN = range(6)
TOO_SMALL, TOO_LARGE, FAILED_TRACE, TRAINING_ANOMALY, STORED = range(6, 11)


@dataclass(frozen=True)
class SpanBatch:
    """Each span's `name` is an index into `names`."""

    spans: Array
    names: list[Name]
    size: int  #: About how many bytes of text they came from.
    #: The `http.route` that goes with each of `names`, or "". Names may then repeat.
    routes: list[str] | None = None


@lru_cache(maxsize=64)
def kind_flag(kind: int | str | None) -> int:
    """The flag for a span's kind in any spelling: `SERVER`, `SPAN_KIND_SERVER`, `SpanKind.SERVER` or 2."""
    word = str(kind).lower().replace(".", "_").rpartition("_")[2]
    return KINDS.get(word) or _NUMBERED_KINDS.get(word, 0)


def possible_durations(durations: Array) -> Array:
    """NaN for a span that ends before it starts, or lasts over a year."""
    return np.where((durations < 0) | (durations > YEAR_MS), np.nan, durations)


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


def trace_runs(spans: Array) -> tuple[Array, Array]:
    """The start and the length of each run of spans with one trace id."""
    high, low = spans["trace_high"], spans["trace_low"]
    firsts = np.flatnonzero(np.append(len(spans) > 0, (high[1:] != high[:-1]) | (low[1:] != low[:-1])))
    return firsts, np.diff(firsts, append=len(spans))


def number_traces(spans: Array) -> tuple[Array, int]:
    """Number the trace ids in order of appearance. Also returns how many there are."""
    # A trace's rows mostly lie together, so only the first of each run is looked up.
    firsts, sizes = trace_runs(spans)
    numbers, count = number_pairs(spans["trace_high"][firsts], spans["trace_low"][firsts])
    return np.repeat(numbers, sizes), count


def to_microseconds(nanoseconds: Array) -> Array:
    """Rounded half to even."""
    whole, rest = np.divmod(nanoseconds, 1000)
    return whole + (rest + (whole & 1) > 500)
