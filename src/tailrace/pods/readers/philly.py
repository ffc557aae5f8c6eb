"""Read Philly's `cluster_job_log`: a JSON list of jobs, each with its attempts to run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import ijson
import msgspec

from tailrace.pods.readers.records import Record, RecordTable
from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source
from tailrace.sdk.text import open_utf8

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
        number = 0
        with open_utf8(path, encoding=encoding) as stream:
            try:
                for number, job in enumerate(ijson.items(stream, "item" * is_list, multiple_values=True), 1):
                    yield number, _cells(msgspec.convert(job, _Job))
            except (ijson.JSONError, UnicodeError) as error:
                cause = f"not valid JSON, or cut short ({str(error).splitlines()[0].rstrip('.')})."
                raise InputError(path, cause, f"job {number + 1}") from None
            except msgspec.ValidationError as error:
                cause = f"not a job as in Philly's cluster_job_log, the only JSON that is read ({error})."
                raise InputError(path, cause, f"job {number}") from None

    return RecordTable(Source(path, "job"), _COLUMNS.split(), records)


def _cells(job: _Job) -> list[str]:
    """A job runs from its first attempt's start to its last one's end, on the last GPUs that it was given."""
    started = [attempt for attempt in job.attempts or [] if attempt.start_time not in _NO_TIME]
    placements = ([len(server.gpus or []) for server in attempt.detail or []] for attempt in started[::-1])
    gpus = next(filter(None, placements), [])
    times = [started[0].start_time, started[-1].end_time] if started else [None, None]
    values = [job.jobid, job.status, job.user, job.vc, job.submitted_time, *times, len(gpus), sum(gpus)]
    return [*("" if value is None else str(value) for value in values), ",".join(map(str, gpus))]
