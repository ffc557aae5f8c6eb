"""The doubts about whether a run was given the right files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.arrays import Array
from tailrace.sdk.contract import InputFile, Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import one_line
from tailrace.sdk.summary import counted
from tailrace.traces.analysis.bursts import MINUTE, Window
from tailrace.traces.layout import UNSPLIT, assign_splits, is_named_as_spans, is_side_file
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.detect import detect_format
from tailrace.traces.spans import MUCH
from tailrace.traces.stages.record_files import RecordFile

# Exporters write a span when it has ended, and in batches, so a period's files begin a little early.
_MARGIN = 5 * MINUTE


def hidden_files(job: Job[TraceOptions]) -> Iterator[Doubt | str]:
    """Files beside those that are named for a split are not read."""
    splits = assign_splits(job.inputs)
    unread = [f for index, f in enumerate(job.inputs) if index not in splits and not is_side_file(f.name)]
    if not unread:
        return
    named = [job.inputs[index] for index in splits]
    # All three splits make a deliberate layout, whose other folders may hold anything.
    is_complete = len(set(splits.values())) == UNSPLIT
    data = [
        f
        for f in unread
        if not (is_complete and "/" in f.name) and (is_named_as_spans(f.name) or not is_complete)
    ]
    message = (
        f"{counted(len(unread), 'files')} ({_names(unread)}) lie unread beside {_names(named)}, since a "
        "file named train, val or test is that split."
    )
    if sum(file.size for file in data) > MUCH * sum(file.size for file in named) and any(
        map(_may_hold_spans, data)
    ):
        yield Doubt("unread-files", f"{message} Rename it to have all files read, or move the others away.")
    else:
        yield message


def _may_hold_spans(file: InputFile) -> bool:
    return is_named_as_spans(file.name) or detect_format(file, None) is not None


def _names(files: Sequence[InputFile]) -> str:
    return one_line(", ".join(file.name for file in files[:10])) + (" and more" if files[10:] else "")


def unmatched_labels(job: Job[TraceOptions], read: Sequence[Json]) -> Iterator[Doubt | str]:
    if not any(result["found"]["test_spans"] for result in read):
        return
    missed = np.logical_and.reduce(
        [RecordFile(job, result["index"]).read("labels_missed") for result in read]
    )
    if missed.any():
        message = (
            f"{missed.sum():,} of {len(missed):,} labelled traces are anomalies that are in no test file "
            "or unsplit export."
        )
        # A feed's one label file is meant for all its partitions.
        is_shared = job.options.labels and job.partition
        yield (
            message
            if is_shared
            else Doubt("lost-anomalies", f"{message} Fix their ids, or give the right file as labels.")
        )


def outside_period(job: Job[TraceOptions], starts: Array) -> Iterator[Doubt]:
    """`starts` has the number of spans that start at each time."""
    if job.bounds is None:
        return
    period = Window.of(*job.bounds)
    outside = starts[~Window(period.start - _MARGIN, period.end + _MARGIN).holds(starts["time"])]
    count, total = int(outside["events"].sum()), int(starts["events"].sum())
    if count > MUCH * total:
        first, last = Window(int(outside["time"][0]), int(outside["time"][-1])).as_text()
        yield Doubt(
            "outside-period",
            f"{count:,} of {total:,} spans start outside {job.partition}, from {first} to {last}. Move "
            "the files to "
            "their own partition, or check the setting timezone and time_unit in column_map.",
        )
