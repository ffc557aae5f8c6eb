"""See that every job and node has a valid name of its own."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import (
    CLUSTER_LABEL,
    LABEL,
    Batch,
    distinct_texts,
    each_distinct,
    length,
    select,
    texts,
)
from tailrace.pods.batches.files import BatchFile, Scratch
from tailrace.pods.batches.sorting import possible_repeats
from tailrace.pods.manifests import rules
from tailrace.pods.readers.fields import breaks
from tailrace.pods.readers.opening import ListFile
from tailrace.pods.readers.tally import Tally
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.tables.files import Problems, Rows
from tailrace.sdk.tables.rows import Source


def _rule(file: ListFile, has_workers: bool) -> rules.Rule:
    return rules.NODE_NAME if file.layout.kind == "nodes" else rules.JOB_NAME if has_workers else rules.NAME


def check_names(file: ListFile, batch: Batch, problems: Problems) -> None:
    column, names, rule = file.layout.columns["name"], batch["name"], _rule(file, "workers" in batch)
    rows = Rows(Source(file.path, file.line_word), {column: names}, lambda: batch["line"], problems)
    rows.refuse(breaks(names, rule), column, lambda row: rule.cause if names[row].as_py() else "has no value")


def check_unique(file: ListFile, rows: BatchFile, scratch: Scratch, problems: Problems) -> None:
    rule, word = _rule(file, "workers" in rows.columns), file.line_word
    for group in possible_repeats(rows, ["line"], scratch.most_keys):
        first_lines: dict[str, int] = {}
        reported = 0
        for _, name, line in group:
            if name not in first_lines:
                if name is not None and rule.allows(name):  # The other names have been refused already.
                    first_lines[name] = line
            elif reported < problems.limit:
                reported += 1
                cause = f"{shown(name)} is also the name on {word} {first_lines[name]}. Names must be unique."
                place = f"{word} {line}, column {file.layout.columns['name']}"
                problems.add(InputError(file.path, cause, place), line)
            else:
                problems.total += 1


def clusters_of(rows: BatchFile) -> set[str]:
    column = LABEL + CLUSTER_LABEL
    return {name for batch in rows.read(column) for name in distinct_texts(texts(batch, column))}


def _renamed(batch: Batch, *parts: Any) -> Batch:
    """`id` keeps the name that the list gave, by which a roll-up knows the job again."""
    names = pc.binary_join_element_wise(*parts, "", null_handling="skip")
    return {"id": batch["name"]} | batch | {"name": names}


def name_by_cluster(file: ListFile, rows: BatchFile, scratch: Scratch, problems: Problems) -> BatchFile:
    """Ids and node names are unique only within a cluster. With several, each name starts with its own."""
    if len(clusters_of(rows)) < 2:
        return rows

    def prefix(cluster: str) -> str:
        return re.sub("[^a-z0-9]+", "-", rules.as_label(cluster).lower()) + "-"

    def renamed(batch: Batch) -> Batch:
        batch = _renamed(
            batch, each_distinct(batch[LABEL + CLUSTER_LABEL], prefix, pa.string()), batch["name"]
        )
        check_names(file, batch, problems)
        return batch

    return scratch.store(map(renamed, rows.read()))


def merge_repeats(
    file: ListFile, rows: BatchFile, scratch: Scratch, tally: Tally, problems: Problems
) -> BatchFile:
    """A scheduler lists a node in each of its partitions, and a job in each export that overlaps its run.

    Of such rows the last is kept, unless only an earlier one knows the job's end. An id with another start is
    another run, as after a requeue, and gets `-run-2` and so on after its name.
    """
    outdated, later_runs = _find_repeats(rows, scratch, file.layout.is_log)
    if not outdated and not later_runs:
        return rows
    dropped, renamed = np.sort(np.array(outdated, np.int64)), np.array(sorted(later_runs), np.int64)

    def merged() -> Iterator[Batch]:
        first = 0
        for batch in rows.read():
            bounds = first, first + length(batch)
            suffixes, is_dropped = [""] * length(batch), np.zeros(length(batch), bool)
            for position in renamed[slice(*renamed.searchsorted(bounds))].tolist():
                suffixes[position - first] = f"-run-{later_runs[position]}"
            is_dropped[dropped[slice(*dropped.searchsorted(bounds))] - first] = True
            batch = _renamed(batch, batch["name"], pa.array(suffixes, pa.string()))
            yield select(batch, tally.leave_out(is_dropped, "listed_again"))
            first = bounds[1]

    result = scratch.store(merged())
    if later_runs and not problems.total:  # A new name could be too long, or another job's.
        for batch in result.read("name", "workers"):
            check_names(file, batch, problems)
        check_unique(file, result, scratch, problems)
    return result


def _find_repeats(rows: BatchFile, scratch: Scratch, is_log: bool) -> tuple[list[int], dict[int, int]]:
    """The positions of the rows to leave out, and the number of each run after a job's first."""
    outdated: list[int] = []
    later_runs: dict[int, int] = {}
    start_column = "scheduled" if is_log and "scheduled" in rows.columns else "created"
    for group in possible_repeats(rows, [start_column, "deleted"], scratch.most_keys):
        best_rows: dict[tuple[str, float], tuple[bool, int]] = {}
        for position, name, start, end in group:
            key, row = (name, -math.inf if math.isnan(start) else start), (not math.isnan(end), position)
            if key in best_rows:
                (_, worse), row = sorted([best_rows[key], row])
                outdated.append(worse)
            best_rows[key] = row
        runs: Counter[str] = Counter()
        for (name, _), (_, position) in sorted(best_rows.items()):
            runs[name] += 1
            if runs[name] > 1:
                later_runs[position] = runs[name]
    return outdated, later_runs
