"""Read the Standard Workload Format of the Parallel Workloads Archive: 18 numbers for each job."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from tailrace.pods.readers.known_layouts import SWF
from tailrace.pods.readers.records import Record, RecordTable, numbered_lines
from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source

_FIELDS = 18
_JOB = re.compile(rf"^[ \t]*\d+(?:[ \t]+-?[\d.]+){{{_FIELDS - 1}}}\s*$", re.MULTILINE)
_COMMENT = re.compile(
    r"^\s*;\s*(Version|MaxJobs|MaxNodes|MaxProcs|UnixStartTime)\s*:\s*(\d{1,18})", re.MULTILINE
)
#: A job that was checkpointed has a line for each part, beside the one for all of it.
_STATUS = {0: "failed", 1: "completed", 2: "partial", 3: "partial", 4: "partial", 5: "cancelled"}


def is_swf(head: str) -> bool:
    return bool(_COMMENT.search(head) or _JOB.search(head))


def open_swf(path: Location, encoding: str | None) -> RecordTable:
    def records() -> Iterator[Record]:
        header: dict[str, int] = {}
        for number, line in numbered_lines(path, encoding):
            if line.lstrip().startswith(";") or not line.strip():
                header |= {key: int(value) for key, value in _COMMENT.findall(line)}
                continue
            try:
                yield number, _cells([float(cell) for cell in line.split()], header)
            except (ValueError, OverflowError):
                cause = f"a job in the Standard Workload Format is {_FIELDS} numbers, and this line is not."
                raise InputError(path, cause, f"line {number}") from None

    return RecordTable(Source(path, "line"), SWF.column_names(), records)


def _cells(values: list[float], header: dict[str, int]) -> list[str]:
    """A negative number stands for an unknown value."""
    job, submitted, waited, ran, given, _, used_kib, asked, limit, asked_kib, status, *rest = values
    user, group, _, queue, partition, _, _ = rest
    cores = given if given > 0 else asked
    kib_per_core = asked_kib if asked_kib > 0 else used_kib
    # The format does not say on how many nodes a job ran, so it gets the fewest that hold it.
    nodes, processors = header.get("MaxNodes"), header.get("MaxProcs")
    workers = math.ceil(cores * nodes / processors) if nodes and processors and cores > 0 else 1
    created = header.get("UnixStartTime", 0) + submitted
    started = created + max(waited, 0)
    has_run = ran > 0 or (ran == 0 and cores > 0)
    amounts = [job, cores or -1, math.ceil(cores * kib_per_core / 1024) if kib_per_core > 0 else -1, workers]
    times = [created, *([started, started + ran] if has_run else [-1, -1]), limit]
    numbers = [
        "" if value < 0 else f"{value:.15g}" for value in (*amounts, *times, user, group, queue, partition)
    ]
    return [*numbers[:4], _STATUS.get(int(status), ""), *numbers[4:]]
