"""Read a batch of sacct's rows as jobs. Amounts are each job's totals over its nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import Batch, is_given, mismatches
from tailrace.pods.gpu_types import format_counts, split_slices
from tailrace.pods.readers.fields import MAX_AMOUNT, MAX_WORKERS, Fields, Numbers, null_if_empty
from tailrace.pods.readers.node_shapes import MAX_GPUS
from tailrace.pods.readers.slurm import values
from tailrace.pods.readers.tally import Tally

_JOB_ID = r"\d+(?:[_+]\d+|_\[[^\]]*\]?)?(?:\..*)?"
_WAITING_STATES = ("PENDING", "PD")
_UNFINISHED_STATES = ("RUNNING", "R", "SUSPENDED", "S")
_CLOCK_CHANGE_SECONDS = 3600
_TEXTS = ("gpu_types", "slices")


def started_jobs(fields: Fields, tally: Tally) -> Fields:
    """Leave out the steps, and the jobs that were never given any node."""
    for column in fields.rows.columns:
        fields.rows.text(column)  # Refuses a row that ends early, which would read as a job with no GPUs.
    ids = fields.word("name").fill_null("")
    fields.refuse(mismatches(ids, _JOB_ID), "name", "is not a Slurm job id such as 7, 7_3 or 7.batch")
    fields = fields.only(tally.leave_out(~mismatches(ids, r".*\..*"), "job_steps"))
    waiting = fields.matches(
        fields.layout.columns["name"], ["*[*"]
    )  # An array's tasks that have yet to start.
    if "scheduled" in fields:
        waiting |= fields.is_empty("scheduled")
    for field, words in {"phase": _WAITING_STATES, "NodeList": ["None assigned"], "AllocCPUS": ["0"]}.items():
        if field in fields:
            waiting |= fields.matches(fields.layout.columns[field], words)
    if all(field in fields for field in ("AllocTRES", "scheduled", "deleted")):
        # Older releases give a job that was cancelled in the queue that moment as its start.
        is_instant = pc.equal(fields.word("scheduled"), fields.word("deleted")).fill_null(False)
        waiting |= fields.is_empty("AllocTRES") & is_instant.to_numpy(zero_copy_only=False)
    return fields.only(tally.leave_out(waiting, "never_started"))


def job_columns(fields: Fields, epoch: float, tally: Tally) -> Batch:
    columns = _amounts(fields, tally) | _times(fields, epoch)
    if "Timelimit" in fields or "TimelimitRaw" in fields:
        minutes = _number(fields, "TimelimitRaw", values.parse_duration)
        columns["time_limit"] = _first_known(
            minutes * 60, _number(fields, "Timelimit", values.parse_duration)
        )
    if "qos" in fields:
        columns["qos"] = fields.word("qos")
    if "phase" in fields:
        columns["phase"] = pc.replace_substring_regex(fields.word("phase"), r" by \d+$", "")
    return columns


def _parsed(fields: Fields, field: str, parse: Callable[[str], Any], empty: Any) -> tuple[list[Any], Any]:
    """Parse each distinct cell once. Returns the results, and the position of each row's among them."""
    if field not in fields:
        return [empty], np.zeros(len(fields.rows), np.int64)
    cells = fields.word(field).fill_null("")
    if field.endswith("TRES"):  # The energy used would make every cell distinct.
        cells = pc.replace_substring_regex(cells, r"energy=\d+,", "")
    encoded = cells.dictionary_encode()
    codes, results, causes = encoded.indices.to_numpy(), [], {}
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            results.append(parse(text) if text else empty)
        except ValueError as error:
            results.append(empty)
            causes[code] = str(error)
    fields.refuse(np.isin(codes, list(causes)), field, lambda row: causes[codes[row]])
    return [*results, empty], codes


def _number(fields: Fields, field: str, parse: Callable[[str], float] = values.parse_count) -> Numbers:
    results, codes = _parsed(fields, field, parse, np.nan)
    return np.array(results, float)[codes]


def _resources(fields: Fields, field: str, parse: Callable[[str], Any] = values.parse_tres) -> Batch:
    results, codes = _parsed(fields, field, parse, values.Resources())
    columns = zip(values.Resources._fields, zip(*results, strict=True), strict=True)
    return {name: (pa.array if name in _TEXTS else np.array)(column).take(codes) for name, column in columns}


def _gres_as_resources(text: str) -> values.Resources:
    gpus = values.parse_gres(text)
    whole, slices = split_slices(gpus)
    types = "" if "" in gpus else "|".join(gpus)
    return values.Resources(gpus=sum(whole.values()), slices=format_counts(slices), gpu_types=types)


def _first_known(*choices: Numbers) -> Numbers:
    return reduce(lambda best, other: np.where(np.isnan(best), other, best), choices)


def _amounts(fields: Fields, tally: Tally) -> Batch:
    """What a job was allocated counts before what it asked for."""
    given, asked = _resources(fields, "AllocTRES"), _resources(fields, "ReqTRES")
    counts = {
        name: _number(fields, name) for name in fields.layout.columns if name.endswith(("CPUS", "Nodes"))
    }

    def count(resource: str, *names: str) -> Numbers:
        *allocated, requested = (counts.get(name, np.full(len(fields.rows), np.nan)) for name in names)
        return _first_known(given[resource], *allocated, asked[resource], requested)

    cores = count("cpu", "AllocCPUS", "NCPUS", "ReqCPUS")
    nodes = count("nodes", "AllocNodes", "NNodes", "ReqNodes")
    if np.isnan(nodes).any():
        nodes = _first_known(
            nodes, _number(fields, "NodeList", lambda text: len([*values.expand_hosts(text)]))
        )
    tally.count(np.isnan(nodes), "jobs taken to use one node, for lack of NNodes or AllocTRES: {}.")
    nodes = np.nan_to_num(nodes, nan=1)
    columns = {"cpu": cores * 1000, "workers": nodes} | _gpus(fields, given, asked, nodes, tally)
    gpus = columns["gpus"]
    if any(field in fields for field in ("AllocTRES", "ReqTRES", "ReqMem")):
        columns["memory"] = _memory(fields, given, asked, cores, nodes)
    fields.refuse(np.isnan(cores), "name", "is a job with no number of CPUs. Export AllocTRES or NCPUS")
    too_large = (nodes > MAX_WORKERS) | (gpus > MAX_GPUS * np.maximum(nodes, 1)) | (cores > MAX_AMOUNT / 1000)
    cause = f"is a job with over {MAX_WORKERS:,} nodes or {MAX_GPUS:,} GPUs on each, or impossibly large"
    fields.refuse(too_large | (columns.get("memory", 0) > MAX_AMOUNT), "name", cause)
    return columns


def _gpus(fields: Fields, given: Batch, asked: Batch, nodes: Numbers, tally: Tally) -> Batch:
    if not any(field in fields for field in ("AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES")):
        tally.warnings.append(
            "it has no column AllocTRES or ReqTRES, so no job has GPUs. Export one of them."
        )
    given_gres, asked_gres = (
        _resources(fields, name, _gres_as_resources) for name in ("AllocGRES", "ReqGRES")
    )
    asked_gres["gpus"] = asked_gres["gpus"] * nodes  # Unlike the others, ReqGRES is for each node.
    gpus = np.full(len(nodes), np.nan)
    types = slices = pa.nulls(len(nodes), pa.string())
    for source in (given, given_gres, asked, asked_gres):
        slices = pc.if_else(np.isnan(gpus), null_if_empty(source["slices"]), slices)
        gpus = _first_known(gpus, source["gpus"])
        types = pc.coalesce(types, null_if_empty(source["gpu_types"]))
    tally.records_gpus |= not np.isnan(gpus).all()
    gpus = np.nan_to_num(gpus)
    has_any = (gpus > 0) | is_given(slices)
    tally.gpu_sharers += int(((given["shares_gpu"] | asked["shares_gpu"]) & ~has_any).sum())
    types = pc.if_else(has_any, types, None)
    return {"gpus": gpus, "gpu_milli": (gpus > 0) * 1000.0, "slices": slices, "gpu_models": types}


def _memory(fields: Fields, given: Batch, asked: Batch, cores: Numbers, nodes: Numbers) -> Numbers:
    results, codes = _parsed(fields, "ReqMem", values.parse_requested_memory, (np.nan, False, False))
    size, is_per_core, is_per_node = np.array(results, float)[codes].T
    multiplied = size * np.select([is_per_core > 0, is_per_node > 0], [cores, nodes], np.nan)
    return np.floor(_first_known(given["memory_mib"], multiplied, asked["memory_mib"], size) + 0.5)


def _times(fields: Fields, epoch: float) -> Batch:
    times = {
        name: _moments(fields, name, epoch) for name in ("created", "scheduled", "deleted") if name in fields
    }
    if "scheduled" not in times:
        return times
    began = times["scheduled"]
    # A start before the submission is the clocks going back in between.
    times["created"] = np.fmin(times.get("created", began), began)
    if not any(name in fields for name in ("Elapsed", "ElapsedRaw", "Suspended")):
        return times
    *printed, suspended = (
        _number(fields, name, values.parse_duration) for name in ("ElapsedRaw", "Elapsed", "Suspended")
    )
    elapsed, suspended = _first_known(*printed), np.nan_to_num(suspended)
    end = began + elapsed + suspended
    if "deleted" in times:
        # sacct prints local time, which jumps when the clocks change. Elapsed does not.
        jumped = (times["deleted"] < end) | (times["deleted"] - end == _CLOCK_CHANGE_SECONDS)
        times["deleted"] = np.where(jumped, end, times["deleted"])
        # Elapsed leaves out the time for which a job was suspended.
        times["running"] = _first_known(elapsed, np.maximum(times["deleted"] - began - suspended, 0))
    elif "phase" in fields:
        unfinished = fields.matches(fields.layout.columns["phase"], _UNFINISHED_STATES)
        times |= {"deleted": np.where(unfinished, np.nan, end), "running": elapsed}
    return times


def _moments(fields: Fields, field: str, epoch: float) -> Numbers:
    """`Unknown` and `None` are no time. With SLURM_TIME_FORMAT=%s, times are Unix seconds."""
    column = fields.layout.columns[field]
    cells = fields.word(field)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(["unknown", "none"])), None, cells)
    rows = replace(fields.rows, columns={column: cells})
    if is_given(cells).any() and not mismatches(cells, r"\d{9,10}").any():
        seconds = cells.cast(pa.float64()).to_numpy(zero_copy_only=False) - epoch
        rows.refuse(seconds < 0, column, "is before the epoch")
        return seconds
    return Fields(rows, fields.layout).seconds(field, epoch)
