"""Cut and scale a list of jobs. A row is kept or dropped whole, so a job's workers stay together."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from tailrace.pods.batches.columns import Batch, holds, is_given, length, select
from tailrace.pods.batches.files import Scratch
from tailrace.pods.batches.sorting import Keyed, sums_in_order
from tailrace.pods.doubts import NO_PODS
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.amounts import MAX_PODS
from tailrace.pods.readers.lists import CheckedList
from tailrace.pods.readers.names import check_names, check_unique
from tailrace.pods.readers.units import DATES
from tailrace.pods.workload.workers import gpu_demand, job_total, slice_demand
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.tables.files import Problems

#: Each filter's option, and the field that it reads.
_FILTERS = {"gpu_models": "gpu_models", "qos": "qos", "phases": "phase"}
_FIELDS_NEEDED = {
    "times": ["created", "deleted"],
    "running_times": ["deleted"],
    "start": ["created"],
    "end": ["created"],
    "pin": ["node_ip"],
    **{option: [name] for option, name in _FILTERS.items()},
}
_VALUES_SHOWN = 12
_COPIED_ROWS = 16384
_YEAR_SECONDS = 365 * 86400


class Shaper:
    """Applies the window, the filters and the load to `jobs`, in that order. The list's tally keeps count."""

    def __init__(self, source: CheckedList, options: PodsOptions, scratch: Scratch) -> None:
        self.file, self.jobs, self.tally = source.file, source.rows, source.tally
        self.options, self.scratch = options, scratch
        self.rows_copied = 0
        self._unseen: list[str] = []

    def filter(self) -> None:
        self._check_fields()
        had_jobs = len(self.jobs) > 0
        if self.options.start or self.options.end:
            self._keep_window(*self.options.window)
        for option, name in _FILTERS.items():
            if wanted := getattr(self.options, option):
                self._keep_values(name, wanted)
        if had_jobs and not len(self.jobs):
            message = " ".join(["the options leave no pod. Check the window and the filters.", *self._unseen])
            self.tally.doubts.append(Doubt(NO_PODS, message))
        else:
            self.tally.warnings += self._unseen
        if not self.options.load:
            self._check_size(self._pod_count())

    def scale(self, cluster_gpus: float) -> None:
        if self.options.load:
            self.rows_copied = self._scale(self.options.load, cluster_gpus)
            self._check_size(self._pod_count())

    def demand(self, jobs: Batch) -> Array:
        """The thousandths of a GPU that each job asks of the target's scheduler, over all its workers."""
        whole = gpu_demand(job_total(jobs, "gpus", self.file.layout), jobs["gpu_milli"], self.options)
        return whole + np.floor(slice_demand(jobs))

    def _check_fields(self) -> None:
        for option, names in _FIELDS_NEEDED.items():
            columns = self.file.layout.columns
            missing = [columns.get(name, f"for {name}") for name in names if name not in self.jobs.columns]
            if missing and getattr(self.options, option):
                cause = f"the {option} option needs a column {' and '.join(missing)}."
                raise InputError(self.file.path, cause, "header")

    def _pod_count(self) -> float:
        if "workers" not in self.jobs.columns:
            return len(self.jobs)
        return sum(batch["workers"].sum() for batch in self.jobs.read("workers"))

    def _check_size(self, pods: float) -> None:
        if pods > MAX_PODS:
            cause = f"it would give {pods:,.0f} pods; the limit for one list is {MAX_PODS:,}."
            raise InputError(self.file.path, cause)

    def _keep(self, masks: Iterator[Array], reason: str) -> None:
        """`masks` has one mask for each batch of jobs."""
        self.tally.set_aside[reason] += 0
        pairs = zip(self.jobs.read(), masks, strict=True)
        self.jobs = self.scratch.store(
            select(batch, self.tally.leave_out(~mask, reason)) for batch, mask in pairs
        )

    def _keep_window(self, start: float, end: float) -> None:
        is_in_first_year = any(0 < bound < _YEAR_SECONDS for bound in (start, end))
        if self.file.layout.unit("time") == DATES and is_in_first_year and not self.options.epoch_seconds:
            cause = (
                "its times are dates, but start and end count from 1970. Give them as dates, or set epoch."
            )
            raise InputError(self.file.path, cause)
        times = (np.nan_to_num(batch["created"]) for batch in self.jobs.read("created"))
        self._keep(((start <= created) & (created < end) for created in times), "outside_window")

    def _keep_values(self, name: str, wanted: list[str]) -> None:
        keys, unseen, examples = {value.casefold() for value in wanted}, list(wanted), set[str]()

        def has_wanted_value(cell: str) -> bool:
            values = cell.casefold().split("|")
            unseen[:] = [value for value in unseen if value.casefold() not in values]
            examples.update(cell.split("|"))
            examples.difference_update(sorted(examples)[_VALUES_SHOWN:])
            return not keys.isdisjoint(values)

        def cells(batch: Batch) -> Array:
            if name != "gpu_models":
                return batch[name]
            return pc.if_else(~is_given(batch[name]) & (batch["gpus"] > 0), "any", batch[name])

        batches = self.jobs.read(name, "gpus")
        self._keep((holds(cells(batch), has_wanted_value) for batch in batches), f"other_{name}")
        column, others = self.file.layout.columns.get(name, name), ", ".join(map(shown, sorted(examples)))
        for value in unseen:
            self._unseen.append(f"no pod has {shown(value)} in {column}. There are: {others or 'none'}.")

    def _scale(self, load: float, cluster_gpus: float) -> int:
        """Take the list as many whole times as fit under the load, then rows at random while they still fit.

        Returns the number of rows that were added.
        """
        total = int(sum(demand.sum() for _, demand in self._lots()))
        if not cluster_gpus:
            cause = "the load option needs a node list with GPUs. Set the nodes option or the cluster option."
            raise InputError(self.file.path, cause)
        if not total:
            raise InputError(
                self.file.path, "the load option needs pods that request GPUs, and none is left."
            )
        rounds, rest = divmod(round(load * cluster_gpus * 1000), total)
        self._check_size(rounds * self._pod_count())
        first_loser = self._first_lot_over(rest) if rest else 0
        drawn = (lots < first_loser for lots, _ in self._lots())
        if rounds == 0:
            self._keep(drawn, "not_sampled")
            return 0
        problems, rows_before = Problems(), len(self.jobs)
        self.jobs = self.scratch.store(self._copies(rounds, drawn, problems))
        check_unique(self.file, self.jobs, self.scratch, problems)
        problems.raise_if_any()
        return len(self.jobs) - rows_before

    def _lots(self) -> Iterator[Keyed]:
        """A random number for each job, the same in every pass, and the job's demand."""
        # NumPy promises the same raw bits in every release. It promises no such thing for its shuffles.
        generator = np.random.PCG64(self.options.seed)
        for batch in self.jobs.read("gpus", "gpu_milli", "slices", "workers"):
            yield generator.random_raw(length(batch)), self.demand(batch)

    def _first_lot_over(self, limit: float) -> int:
        """Taking jobs in the order of their lots, the first lot that brings their demand over the limit."""
        for lots, demands in sums_in_order(self._lots, self.scratch.most_keys):
            over = np.flatnonzero(demands.cumsum() > limit)
            if len(over):
                return int(lots[over[0]])
            limit -= demands.sum()
        raise AssertionError("the limit is less than the whole list's demand")

    def _copies(self, rounds: int, drawn: Iterator[Array], problems: Problems) -> Iterator[Batch]:
        def copied(batch: Batch, copy: Array) -> Batch:
            suffixes = pc.if_else(
                copy > 0, pc.binary_join_element_wise("-copy-", pc.cast(copy, "string"), ""), ""
            )
            batch = batch | {"name": pc.binary_join_element_wise(batch["name"], suffixes, "")}
            check_names(self.file, batch, problems)
            return batch

        # A short list may be taken millions of times, so one batch holds many of its rounds.
        at_once = max(1, _COPIED_ROWS // len(self.jobs))
        for first in range(0, rounds, at_once):
            copies = np.arange(first, min(first + at_once, rounds))
            for batch in self.jobs.read() if at_once == 1 else [self.jobs.whole()]:
                rows = np.tile(np.arange(length(batch)), len(copies))
                yield copied(select(batch, rows), copies.repeat(length(batch)))
        for batch, mask in zip(self.jobs.read(), drawn, strict=True):
            yield copied(select(batch, mask), np.full(np.count_nonzero(mask), rounds))
