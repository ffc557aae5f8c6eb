"""Read a whole list of jobs or nodes into checked batches, whatever its layout."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import ANNOTATION, LABEL, Batch, numbers, select
from tailrace.pods.batches.files import BatchFile, Scratch
from tailrace.pods.doubts import MISSPELT_COLUMNS
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers import amounts
from tailrace.pods.readers.fields import Fields
from tailrace.pods.readers.known_layouts import SLURM
from tailrace.pods.readers.names import check_names, check_unique, merge_repeats, name_by_cluster
from tailrace.pods.readers.opening import ListFile
from tailrace.pods.readers.slurm import jobs as slurm_jobs
from tailrace.pods.readers.stored import StoredList
from tailrace.pods.readers.tally import Tally
from tailrace.sdk import InputError
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.tables.files import Problems, Rows
from tailrace.sdk.tables.rows import Source

#: Checking a batch takes several times as long as parsing it, so more threads would only hold more batches.
_PARSING_THREADS = 2


@dataclass
class CheckedList:
    file: ListFile
    rows: BatchFile
    tally: Tally


def read_list(
    file: ListFile, options: PodsOptions, scratch: Scratch, problems: Problems, threads: int = 1
) -> CheckedList:
    """Bad cells go to `problems`, and the result is of use only if there were none."""
    tally = Tally(doubts=[Doubt(MISSPELT_COLUMNS, message) for message in file.misspelt_columns()])
    if isinstance(file, StoredList):
        batches = file.batches(options, tally)
    else:
        batches = _checked_batches(file, options, tally, problems, threads)
    rows = scratch.store(batches)
    if file.layout.family == SLURM:
        rows = name_by_cluster(file, rows, scratch, problems)
    if file.layout.is_log or isinstance(file, StoredList):
        rows = merge_repeats(file, rows, scratch, tally, problems)
    else:
        check_unique(file, rows, scratch, problems)
    if not tally.rows:
        tally.warnings.append("the list has no rows.")
    elif not len(rows):
        tally.warnings.append("every row of the list was set aside.")
    return CheckedList(file, rows, tally)


def _checked_batches(
    file: ListFile, options: PodsOptions, tally: Tally, problems: Problems, threads: int
) -> Iterator[Batch]:
    layout = file.layout.within(file.table)
    for rows in _rows(file, layout.column_names(), problems, threads):
        tally.rows += len(rows)
        if tally.rows > amounts.MAX_PODS:
            cause = f"it has over {amounts.MAX_PODS:,} rows, the limit for one list. Split it."
            raise InputError(file.path, cause)
        fields = _wanted_rows(Fields(rows, layout), tally).with_defaults()
        if layout.kind == "nodes":
            batch = amounts.node_columns(fields, options)
        elif layout.family == SLURM:
            fields = slurm_jobs.started_jobs(fields, tally)
            batch = slurm_jobs.job_columns(fields, options.epoch_seconds, tally)
        else:
            batch = amounts.job_columns(fields, options, tally)
        batch |= {"line": fields.rows.lines().astype(np.int64), "name": fields.names()}
        batch |= {LABEL + key: fields.label(column) for key, column in layout.labels.items()}
        batch |= {ANNOTATION + key: fields.annotation(column) for key, column in layout.annotations.items()}
        check_names(file, batch, problems)
        yield _real_runs(batch, tally) if layout.is_log else batch


def _rows(file: ListFile, names: list[str], problems: Problems, threads: int) -> Iterator[Rows]:
    """The list's batches. A list with no rows gives an empty one, so that it still has its columns."""
    is_empty = True
    for rows in file.table.batches(names, problems=problems, threads=min(threads, _PARSING_THREADS)):
        is_empty = False
        yield rows
    if is_empty:
        nothing = dict.fromkeys(names, pa.array([], pa.string()))
        yield Rows(Source(file.path, file.line_word), nothing, lambda: np.zeros(0, np.int64), problems)


def _wanted_rows(fields: Fields, tally: Tally) -> Fields:
    """Filter before any cell is checked, since the rows that are left out may hold anything."""
    layout = fields.layout
    for must_match, filters in ((True, layout.keep), (False, layout.skip)):
        for column, patterns in filters.items():
            reason = "filtered_by_" + re.sub(r"\W+", "_", column.lower())
            fields = fields.only(tally.leave_out(fields.matches(column, patterns) != must_match, reason))
    for field, reason in layout.needs.items():
        if field in fields:
            fields = fields.only(tally.leave_out(fields.is_empty(field), reason))
    return fields


def _real_runs(batch: Batch, tally: Tally) -> Batch:
    has_nodes = tally.leave_out(numbers(batch, "workers") == 0, "on_no_node")
    began = np.fmax(numbers(batch, "created"), numbers(batch, "scheduled"))
    in_order = tally.leave_out(has_nodes & (numbers(batch, "deleted") < began), "ending_before_their_start")
    return batch if (has_nodes & in_order).all() else select(batch, has_nodes & in_order)
