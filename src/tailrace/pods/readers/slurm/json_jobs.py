"""Present the output of `sacct --json` as the columns that sacct prints."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from tailrace.pods.readers.json_lists import JsonJobs
from tailrace.pods.readers.records import Record, RecordTable
from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source

_COLUMNS = (
    "JobID Cluster User Account Partition QOS State Submit Start End "
    "ElapsedRaw TimelimitRaw AllocTRES ReqTRES"
)
#: From here up, Slurm's 32-bit numbers mean "none" or "unlimited".
_NO_VALUE = 0xFFFFFFFE


class _Optional(msgspec.Struct):
    """How releases since 23.02 write a number that may be missing."""

    number: int = 0
    set: bool = True
    infinite: bool = False


_Number = int | _Optional | None


class _Resource(msgspec.Struct):
    type: str
    count: int | None = None
    name: str | None = None


class _Resources(msgspec.Struct):
    allocated: list[_Resource] = []
    requested: list[_Resource] = []


class _Times(msgspec.Struct):
    submission: _Number = None
    start: _Number = None
    end: _Number = None
    elapsed: _Number = None
    limit: _Number = None


class _State(msgspec.Struct):
    current: str | list[str] = ""


class _Member(msgspec.Struct):
    """The job's place in an array, or in a heterogeneous job."""

    job_id: _Number = None
    task_id: _Number = None
    job_offset: _Number = None


class _Job(msgspec.Struct):
    job_id: int
    time: _Times
    tres: _Resources
    state: _State = msgspec.field(default_factory=_State)
    array: _Member = msgspec.field(default_factory=_Member)
    het: _Member = msgspec.field(default_factory=_Member)
    cluster: str | None = None
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None


class _Output(msgspec.Struct):
    jobs: tuple[int]
    errors: object = None


def open_json_jobs(path: Location, encoding: str | None) -> RecordTable:
    def records() -> Iterator[Record]:
        jobs = JsonJobs(path, _Job, "sacct --json", encoding)
        yield from enumerate(map(_cells, jobs.in_lists(rb'"jobs"\s*:\s*\[', _Output)), 1)
        if not jobs.count and any(output.errors for output in jobs.outputs):
            raise InputError(path, "sacct reported an error, and gave no jobs. Export them again.", "errors")

    return RecordTable(Source(path, "job"), _COLUMNS.split(), records)


def _cells(job: _Job) -> list[str]:
    state, time = job.state.current, job.time
    return [
        _job_id(job),
        *(text or "" for text in (job.cluster, job.user, job.account, job.partition, job.qos)),
        state if isinstance(state, str) else next(iter(state), ""),
        *(str(_value(moment) or "") for moment in (time.submission, time.start, time.end)),
        str(_value(time.elapsed) or 0),
        str(_value(time.limit) or ""),
        _tres(job.tres.allocated),
        _tres(job.tres.requested),
    ]


def _value(number: _Number) -> int | None:
    if isinstance(number, _Optional):
        number = number.number if number.set and not number.infinite else None
    return number if number is not None and 0 <= number < _NO_VALUE else None


def _job_id(job: _Job) -> str:
    for parent, mark, place in (
        (job.array.job_id, "_", job.array.task_id),
        (job.het.job_id, "+", job.het.job_offset),
    ):
        if _value(parent) and _value(place) is not None:
            return f"{_value(parent)}{mark}{_value(place)}"
    return str(job.job_id)


def _tres(resources: list[_Resource]) -> str:
    return ",".join(
        f"{entry.type}{'/' + entry.name if entry.name else ''}={entry.count}"
        for entry in resources
        if entry.type in ("cpu", "mem", "node", "gres") and entry.count is not None
    )
