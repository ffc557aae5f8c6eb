"""Read a pod list or a node list into a checked data frame, whatever its layout.

A frame has a column for each field that the list has, in the units of `units.py`, and always `line`,
`name`, `cpu` and `gpus`; one of pods also `gpu_milli`. Labels and annotations are columns whose names
start with LABEL or ANNOTATION.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.manifests import rules
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.fields import Fields, Numbers, breaks, mismatches
from tailrace.pods.readers.inputs import ListFile
from tailrace.sdk import InputError
from tailrace.sdk.contract import shown
from tailrace.sdk.tables import Problems, Rows, Source

LABEL, ANNOTATION = "label:", "annotation:"
MAX_PODS = 20_000_000
MAX_WORKERS = 100_000
MAX_GPUS = 1024
MAX_MODELS_BYTES = 8192

Columns = dict[str, Any]


def read_list(file: ListFile, options: PodsOptions, problems: Problems) -> pd.DataFrame:
    """Bad cells go to `problems`; the frame is of use only if none did."""
    layout = file.layout.within(file.table)
    read_columns = _pod_columns if layout.kind == "pods" else _node_columns
    parts, count = [], 0
    for rows in _batches(file, layout.column_names(), problems):
        fields = Fields(rows, layout).with_defaults()
        columns = {"line": rows.lines(), "name": fields.names(), **read_columns(fields, options)}
        columns |= {LABEL + key: fields.label(column) for key, column in layout.labels.items()}
        columns |= {ANNOTATION + key: fields.annotation(column) for key, column in layout.annotations.items()}
        parts.append(pa.table(columns))
        count += len(rows)
        if count > MAX_PODS:
            raise InputError(file.path, f"it has over {MAX_PODS:,} rows, the limit for one list. Split it.")
    frame = pa.concat_tables(parts).to_pandas()
    check_names(file, frame, problems)
    return frame


def _batches(file: ListFile, names: list[str], problems: Problems) -> Iterator[Rows]:
    """The list's batches, and an empty one, so that a list with no rows still has its columns."""
    nothing = dict.fromkeys(names, pa.array([], pa.string()))
    yield Rows(_source(file), nothing, lambda: np.zeros(0, np.int64), problems)
    yield from file.table.batches(names, problems=problems)


def _source(file: ListFile) -> Source:
    return Source(file.path, file.line_word)


def check_names(file: ListFile, frame: pd.DataFrame, problems: Problems) -> None:
    """Refuse names that are invalid or used twice."""
    column, lines = file.layout.columns["name"], frame["line"].to_numpy()
    names = pa.chunked_array(frame["name"]).combine_chunks()
    rows = Rows(_source(file), {column: names}, lambda: lines, problems)
    rule = rules.NAME if file.layout.kind == "pods" else rules.NODE_NAME
    if "workers" in frame:
        # A job's name is also its gang's label. That limit leaves room for a worker's number.
        rule = rules.Rule("job name", rule.pattern, rules.LABEL_VALUE.longest, rule.characters)
    invalid = breaks(names, rule)
    rows.refuse(invalid, column, lambda row: rule.cause if names[row].as_py() else "has no value")

    def first_use(row: int) -> str:
        first = lines[pc.index(names, names[row]).as_py()]
        return f"is also the name on {rows.source.line_word} {first}. Names must be unique"

    rows.refuse((frame["name"].duplicated() & frame["name"].notna()).to_numpy() & ~invalid, column, first_use)


def _node_columns(fields: Fields, options: PodsOptions) -> Columns:
    columns: Columns = {
        name: fields.amount(name, name) for name in ("cpu", "memory", "disk") if name in fields
    }
    columns["gpus"] = fields.count("gpus", 0, MAX_GPUS) if "gpus" in fields else np.zeros(len(fields.rows))
    if "gpu_model" in fields:
        model = fields.label(fields.layout.columns["gpu_model"])
        columns["gpu_model"] = pc.if_else(columns["gpus"] > 0, model, None)
    return columns | _pinning(fields, options)


def _pod_columns(fields: Fields, options: PodsOptions) -> Columns:
    columns = _requests(fields) | _gpus(fields) | _times(fields, options) | _pinning(fields, options)
    columns |= {name: fields.word(name) for name in ("qos", "phase") if name in fields}
    if "gpu_models" in fields:
        columns["gpu_models"] = _gpu_models(fields, columns["gpus"] > 0, options)
    if "workers" in fields:
        columns["workers"] = fields.count("workers", 1, MAX_WORKERS)
    if "max_per_node" in fields:
        most = fields.count("max_per_node", -1, MAX_PODS, optional=True)
        columns["max_per_node"] = np.where(most > 0, most, np.nan)
    return columns


def _requests(fields: Fields) -> Columns:
    columns = {}
    for name in (name for name in ("cpu", "memory", "disk") if name in fields):
        columns[name] = fields.amount(name, name)
        if (limit := f"{name}_limit") in fields:
            columns[limit] = fields.amount(limit, name, optional=True)
            cause = f"is below the request in {fields.layout.columns[name]}"
            fields.refuse(columns[limit] < columns[name], limit, cause)
    return columns


def _gpus(fields: Fields) -> Columns:
    """A number of GPUs, and the thousandths that the pod takes of each."""
    if "gpus" not in fields:
        return dict.fromkeys(("gpus", "gpu_milli"), np.zeros(len(fields.rows)))
    if "gpu_milli" in fields:
        count = fields.count("gpus", 0, MAX_GPUS)
        milli = np.zeros(len(count))
        users = fields.only(count > 0)
        milli[count > 0] = np.floor(users.within(users.number("gpu_milli"), "gpu_milli", 0, 1000) + 0.5)
        cause = "must be 1000 for a pod with several GPUs: anything else makes the simulator panic"
        fields.refuse((count > 1) & (milli < 1000), "gpu_milli", cause)
        return {"gpus": count, "gpu_milli": milli}
    asked = fields.within(fields.number("gpus"), "gpus", 0, MAX_GPUS)
    if "gpu_limit" in fields:
        differs = np.abs(fields.number("gpu_limit", optional=True) - asked) > 0
        fields.refuse(differs, "gpu_limit", "differs from the request, which Kubernetes forbids for GPUs")
    total = np.floor(asked * 1000 + 0.5)
    fields.refuse((total > 1000) & (total % 1000 > 0), "gpus", "is neither a share of one GPU nor whole GPUs")
    return {"gpus": np.ceil(total / 1000), "gpu_milli": np.minimum(total, 1000)}


def _gpu_models(fields: Fields, has_gpu: Any, options: PodsOptions) -> pa.Array:
    """The allowed models, joined by `|`. Null means any model, or no GPU."""
    cells = fields.rows.text(fields.layout.columns["gpu_models"], optional=True)
    too_long = pc.greater(pc.binary_length(cells), MAX_MODELS_BYTES)
    fields.refuse(
        too_long, "gpu_models", f"is longer than {MAX_MODELS_BYTES:,} bytes, the limit for GPU models"
    )
    encoded = cells.dictionary_encode()
    tidied = ["|".join(filter(str.strip, text.split("|"))) or None for text in encoded.dictionary.to_pylist()]
    models = pc.if_else(has_gpu, pa.array(tidied, pa.string()).take(encoded.indices), None)
    if options.target != "simulator":
        rule = rules.LABEL_VALUE
        invalid = mismatches(models, rf"{rule.pattern}(?:\|{rule.pattern})*")
        fields.refuse(invalid, "gpu_models", f"names a model that {rule.cause}")
    return models


def _times(fields: Fields, options: PodsOptions) -> Columns:
    names = (name for name in ("created", "scheduled", "deleted", "duration") if name in fields)
    times: dict[str, Numbers] = {name: fields.seconds(name, options.epoch_seconds) for name in names}
    if "created" in times and "deleted" in times:
        cause = f"is before the time in {shown(fields.layout.columns['created'])}"
        fields.refuse(times["deleted"] < times["created"], "deleted", cause)
    duration = times.pop("duration", None)
    if duration is not None and "created" in times:
        began = np.fmax(times["created"], times.get("scheduled", np.nan))
        times["deleted"] = began + duration
    return times


def _pinning(fields: Fields, options: PodsOptions) -> Columns:
    columns = {}
    if options.pin and "node_ip" in fields:
        columns["node_ip"] = fields.label(fields.layout.columns["node_ip"])
    if options.pin and "gpu_index" in fields:
        columns["gpu_index"] = fields.word("gpu_index")
        invalid = mismatches(columns["gpu_index"], r"\d{1,4}(?:-\d{1,4})*")
        fields.refuse(invalid, "gpu_index", "is not a list of GPU numbers such as 2-3-4")
    return columns
