"""Event logs in the layout of Persona's pipelined successor, and each step's throughput."""

from __future__ import annotations

import csv
import io
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location

_WRITE_COLUMNS = ("timestamp", "duration", "bytes", "key", "id")
COLUMNS = {
    "align_head": ("id", "time", "ordinal", "record_id"),
    "pure_align_head": ("id", "time", "ordinal"),
    "align_tail": ("id", "time", "ordinal", "record_id", "num_records"),
    "sort_head": ("id", "time"),
    "sort_tail": ("id", "time", "record_id", "num_records"),
    "merge_head": ("id", "time"),
    "merge_tail": ("id", "time", "record_id", "num_records"),
    "merge_compression": ("timestamp", "duration", "original_bytes", "compressed_bytes"),
    "sort_ceph_write": _WRITE_COLUMNS,
    "fused_ceph_write": _WRITE_COLUMNS,
}


def _now() -> int:
    return time.time_ns() // 1000


class Goodput:
    """The events of one request, which is one sample. Any thread may log."""

    def __init__(self, request: str = "", *, keep_events: bool = False) -> None:
        self.fused = False  #: Whether the aligner feeds the sort directly.
        self.steps: list[dict[str, Any]] = []
        self._request, self._keep_events = request, keep_events
        self._events: dict[str, list[list[Any]]] = defaultdict(list)
        self._lock = threading.Lock()

    def log(self, event: str, **values: Any) -> None:
        if self._keep_events:
            values = {"id": self._request, "record_id": self._request, "time": _now()} | values
            with self._lock:
                self._events[event].append([values[column] for column in COLUMNS[event]])

    @contextmanager
    def step(self, name: str) -> Iterator[Counter[str]]:
        """Time a step. Add its `records` and `bytes` to what is yielded."""
        totals, start = Counter(records=0, bytes=0), _now()
        yield totals
        self.steps.append({"step": name, "start": start, "end": _now(), **totals})

    @contextmanager
    def compressing(self, original_bytes: int) -> Iterator[list[bytes]]:
        """Time a compression. Add its output to the list that is yielded."""
        output: list[bytes] = []
        start = _now()
        yield output
        sizes = {"original_bytes": original_bytes, "compressed_bytes": sum(map(len, output))}
        self.log("merge_compression", timestamp=start, duration=_now() - start, **sizes)

    @contextmanager
    def storing(self, key: str) -> Iterator[Counter[str]]:
        """Time the writing of a work file. Add its `bytes` to what is yielded."""
        totals: Counter[str] = Counter()
        start = _now()
        yield totals
        event = "fused_ceph_write" if self.fused else "sort_ceph_write"
        self.log(event, timestamp=start, duration=_now() - start, bytes=totals["bytes"], key=key)

    def save(self, folder: Location, writer: str) -> None:
        for event, rows in self._events.items():
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([COLUMNS[event], *rows])
            write_bytes(folder / f"{event}_{writer}_event_log.csv", text.getvalue().encode(), durable=False)


def throughput(steps: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """One row for each kind of step, summed over the `Goodput.steps` of all shards."""
    rows = []
    for name in dict.fromkeys(step["step"] for step in steps):
        alike = [step for step in steps if step["step"] == name]
        seconds = max(sum(step["end"] - step["start"] for step in alike), 1) / 1e6
        records, size = (sum(step[key] for step in alike) for key in ("records", "bytes"))
        totals = {"step": name, "records": records, "bytes": size, "seconds": round(seconds, 3)}
        rows.append(totals | {"records_per_second": round(records / seconds)})
    return rows
