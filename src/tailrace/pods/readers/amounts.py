"""Read a batch of rows as jobs or nodes, by the columns that its layout names."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import Batch, each_distinct, mismatches
from tailrace.pods.gpu_types import cards, parse_counts
from tailrace.pods.manifests import rules
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.fields import MAX_WORKERS, Fields, Numbers
from tailrace.pods.readers.node_shapes import MAX_GPUS
from tailrace.pods.readers.tally import Tally
from tailrace.pods.readers.units import UNITS
from tailrace.sdk.errors import shown

MAX_PODS = 20_000_000
MAX_MODELS_BYTES = 8192


def node_columns(fields: Fields, options: PodsOptions) -> Batch:
    columns: Batch = {name: fields.amount(name, name) for name in ("cpu", "memory", "disk") if name in fields}
    columns["gpus"] = fields.count("gpus", 0, MAX_GPUS) if "gpus" in fields else np.zeros(len(fields.rows))
    if "gpu_types" in fields:
        counts = columns["gpu_types"] = fields.word("gpu_types")
        in_cards = each_distinct(counts, lambda text: cards(parse_counts(text)), pa.float64())
        columns["gpus"] = np.fmax(columns["gpus"], in_cards.to_numpy(zero_copy_only=False))
    if "gpu_model" in fields:
        model = fields.label(fields.layout.columns["gpu_model"])
        columns["gpu_model"] = pc.if_else(columns["gpus"] > 0, model, None)
    return columns | _pinning(fields, options)


def job_columns(fields: Fields, options: PodsOptions, tally: Tally) -> Batch:
    columns: Batch = {}
    if "workers" in fields:
        columns["workers"] = fields.count("workers", 0 if fields.layout.is_log else 1, MAX_WORKERS)
    sharers = np.fmax(columns["workers"], 1) if "gpus" in fields.layout.totals else 1
    columns |= _requests(fields) | _gpus(fields, sharers, tally)
    columns |= _times(fields, options) | _pinning(fields, options)
    columns |= {name: fields.word(name) for name in ("qos", "phase", "gpus_by_worker") if name in fields}
    if "gpu_models" in fields:
        columns["gpu_models"] = _gpu_models(fields, columns["gpus"] > 0, options)
    if "max_per_node" in fields:
        most = fields.count("max_per_node", -1, MAX_PODS, optional=True)
        columns["max_per_node"] = np.where(most > 0, most, np.nan)
    return columns


def _requests(fields: Fields) -> Batch:
    columns = {"cpu": np.zeros(len(fields.rows))}
    for name in (name for name in ("cpu", "memory", "disk") if name in fields):
        columns[name] = fields.amount(name, name, optional=fields.layout.is_log and name != "cpu")
        if (limit := f"{name}_limit") in fields:
            columns[limit] = fields.amount(limit, name, optional=True)
            cause = f"is below the request in {fields.layout.columns[name]}"
            fields.refuse(columns[limit] < columns[name], limit, cause)
    return columns


def _gpus(fields: Fields, sharers: Any, tally: Tally) -> Batch:
    """A number of GPUs, and the thousandths that are taken of each. `sharers` pods divide those GPUs."""
    if "gpus" not in fields:
        return dict.fromkeys(("gpus", "gpu_milli"), np.zeros(len(fields.rows)))
    if "gpu_milli" in fields:
        count = fields.count("gpus", 0, MAX_GPUS)
        milli = np.zeros(len(count))
        users = fields.just("gpu_milli").only(count > 0)
        milli[count > 0] = np.floor(users.within(users.number("gpu_milli"), "gpu_milli", 0, 1000) + 0.5)
        cause = "must be 1000 for a pod with several GPUs: anything else makes the simulator panic"
        fields.refuse((count > 1) & (milli < 1000), "gpu_milli", cause)
        return {"gpus": count, "gpu_milli": milli}
    asked = fields.number("gpus") * UNITS["gpus"][fields.layout.unit("gpus")]
    asked = np.where(np.isnan(fields.within(asked / sharers, "gpus", 0, MAX_GPUS)), np.nan, asked)
    if "gpu_limit" in fields:
        differs = np.abs(fields.number("gpu_limit", optional=True) - asked) > 0
        fields.refuse(differs, "gpu_limit", "differs from the request, which Kubernetes forbids for GPUs")
    total = np.floor(asked * 1000 + 0.5)
    is_fraction = total % 1000 > 0
    is_share = is_fraction & (total < 1000 * sharers)
    if fields.layout.is_log:
        tally.count(
            is_fraction & ~is_share, "jobs with a fraction of several GPUs, which was rounded up: {}."
        )
    else:
        fields.refuse(is_fraction & ~is_share, "gpus", "is neither a share of one GPU nor whole GPUs")
    return {
        "gpus": np.where(is_share, sharers, np.ceil(total / 1000)).astype(float),
        "gpu_milli": np.where(is_share, np.floor(total / sharers + 0.5), np.minimum(total, 1000)),
    }


def _gpu_models(fields: Fields, has_gpu: Any, options: PodsOptions) -> pa.Array:
    """The allowed models, joined by `|`. Null means any model, or no GPU."""
    cells = fields.rows.text(fields.layout.columns["gpu_models"], optional=True)
    too_long = pc.greater(pc.binary_length(cells), MAX_MODELS_BYTES)
    fields.refuse(
        too_long, "gpu_models", f"is longer than {MAX_MODELS_BYTES:,} bytes, the limit for GPU models"
    )
    tidied = each_distinct(
        cells, lambda text: "|".join(filter(str.strip, text.split("|"))) or None, pa.string()
    )
    models = pc.if_else(has_gpu, tidied, None)
    if options.target != "simulator":
        rule = rules.LABEL_VALUE
        invalid = mismatches(models, rf"{rule.pattern}(?:\|{rule.pattern})*")
        fields.refuse(invalid, "gpu_models", f"names a model that {rule.cause}")
    return models


def _times(fields: Fields, options: PodsOptions) -> Batch:
    names = (name for name in ("created", "scheduled", "deleted", "duration", "time_limit") if name in fields)
    times: dict[str, Numbers] = {name: fields.seconds(name, options.epoch_seconds) for name in names}
    if "created" in times and "deleted" in times and not fields.layout.is_log:
        cause = f"is before the time in {shown(fields.layout.columns['created'])}"
        fields.refuse(times["deleted"] < times["created"], "deleted", cause)
    duration = times.pop("duration", None)
    if duration is not None and "created" in times:
        began = np.fmax(times["created"], times.get("scheduled", np.nan))
        times["deleted"] = began + duration
    return times


def _pinning(fields: Fields, options: PodsOptions) -> Batch:
    columns = {}
    if options.pin and "node_ip" in fields:
        columns["node_ip"] = fields.label(fields.layout.columns["node_ip"])
    if options.pin and "gpu_index" in fields:
        columns["gpu_index"] = fields.word("gpu_index")
        invalid = mismatches(columns["gpu_index"], r"\d{1,4}(?:-\d{1,4})*")
        fields.refuse(invalid, "gpu_index", "is not a list of GPU numbers such as 2-3-4")
    return columns
