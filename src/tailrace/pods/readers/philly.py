"""Read Philly's `cluster_job_log`: a JSON list of jobs, each with its attempts to run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from tailrace.pods.readers.json_lists import JsonJobs
from tailrace.pods.readers.records import Record, RecordTable
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source

_COLUMNS = "jobid status user vc submitted_time start_time end_time servers gpus gpus_by_server"
_NO_TIME = (None, "", "None")


class _Server(msgspec.Struct):
    gpus: list[Any] | None = None


class _Attempt(msgspec.Struct):
    start_time: str | None = None
    end_time: str | None = None
    detail: list[_Server] | None = None


class _Job(msgspec.Struct):
    jobid: str | int
    submitted_time: str | None
    status: str | None = None
    user: str | int | None = None
    vc: str | int | None = None
    attempts: list[_Attempt] | None = None


def open_philly(path: Location, is_list: bool, encoding: str | None) -> RecordTable:
    """The jobs are the items of one list, or else follow one another, as in JSON Lines."""

    def records() -> Iterator[Record]:
        jobs = JsonJobs(path, _Job, "Philly's cluster_job_log", encoding)
        return enumerate(map(_cells, jobs.in_lists() if is_list else jobs.in_a_row()), 1)

    return RecordTable(Source(path, "job"), _COLUMNS.split(), records)


def _cells(job: _Job) -> list[str]:
    """A job runs from its first attempt's start to its last one's end, on the last GPUs that it was given."""
    started = [attempt for attempt in job.attempts or [] if attempt.start_time not in _NO_TIME]
    placements = ([len(server.gpus or []) for server in attempt.detail or []] for attempt in started[::-1])
    gpus = next(filter(None, placements), [])
    times = [started[0].start_time, started[-1].end_time] if started else [None, None]
    values = [job.jobid, job.status, job.user, job.vc, job.submitted_time, *times, len(gpus), sum(gpus)]
    return [*("" if value is None else str(value) for value in values), ",".join(map(str, gpus))]
