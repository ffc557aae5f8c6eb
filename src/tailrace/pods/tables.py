"""The tables `pods`, `nodes` and `simulation`, for SQL.

A dataset holds each list's rows as `X/X.parquet`. Those of release 1.0 hold only YAML, which is read in its
place: that is slower, and knows only what the manifests say.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import JOB_LABEL, LABEL, Batch, is_given, length, numbers, texts
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.batches.parquet import write_parquet
from tailrace.pods.manifests import parsing
from tailrace.pods.manifests.keys import CREATED, DELETED, GPU_COUNT
from tailrace.pods.manifests.templating import whole
from tailrace.pods.options import GPU_MILLI, GPU_MODEL, PodsOptions
from tailrace.pods.readers.layouts import Kind
from tailrace.pods.simulating.figures import SCHEMA as SIMULATION_SCHEMA
from tailrace.sdk import Job
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location

_TEXT, _NUMBER, _TIME = pa.string(), pa.float64(), pa.timestamp("ms")
_AMOUNTS = {"gpus": _NUMBER, "cpu_cores": _NUMBER, "memory_gib": _NUMBER}
_LABELS = {"labels": pa.map_(_TEXT, _TEXT)}
_TIMES = ("created", "scheduled", "deleted")
_VERSION = {"tailrace_format_version": "1"}
_SCHEMAS = {
    "pods": pa.schema(
        {"list": _TEXT, "name": _TEXT, "job": _TEXT, **_AMOUNTS, "gpu_models": _TEXT}
        | dict.fromkeys(_TIMES, _TIME)
        | {"running_seconds": _NUMBER, "qos": _TEXT, "phase": _TEXT, **_LABELS},
        _VERSION,
    ),
    "nodes": pa.schema({"list": _TEXT, "name": _TEXT, **_AMOUNTS, "gpu_model": _TEXT, **_LABELS}, _VERSION),
}
_YAML_BATCH_ROWS = 4096


def write_table(job: Job[PodsOptions], stem: str, kind: Kind, objects: BatchFile) -> None:
    rows = (_as_rows(batch, stem, kind, job.options) for batch in objects.read())
    write_parquet(job.output / stem / f"{stem}.parquet", rows, job.threads)


def _as_rows(batch: Batch, stem: str, kind: Kind, options: PodsOptions) -> pa.RecordBatch:
    count = length(batch)
    labels = {key: pa.repeat(value, count) for key, value in options.labels.items() if kind == "pods"}
    labels |= {name.removeprefix(LABEL): batch[name] for name in batch if name.startswith(LABEL)}
    columns = {
        "list": pa.repeat(stem, count),
        "job": batch.get(LABEL + JOB_LABEL, batch["name"]),
        "gpus": batch["gpu_demand"] / 1000 if kind == "pods" else batch["gpus"],
        "cpu_cores": batch["cpu"] / 1000,
        "memory_gib": numbers(batch, "memory") / 1024,
        "running_seconds": numbers(batch, "lifetime").round(3),
        "labels": _as_map(dict(sorted(labels.items())), count),
        **{name: texts(batch, name) for name in ("name", "gpu_models", "gpu_model", "qos", "phase")},
        **{name: whole(np.rint((options.epoch_seconds + numbers(batch, name)) * 1000)) for name in _TIMES},
    }
    schema = _SCHEMAS[kind]
    arrays = [pa.array(columns[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.record_batch(arrays, schema=schema)


def _as_map(columns: dict[str, pa.Array], count: int) -> pa.Array:
    """A map for each row, from each column's name to its value there, without the nulls."""
    present = np.array([is_given(column) for column in columns.values()], bool).reshape(len(columns), count).T
    rows, keys = np.nonzero(present)
    values = pa.concat_arrays([pa.array([], _TEXT), *columns.values()]).take(keys * count + rows)
    offsets = offsets_of(present.sum(axis=1)).astype(np.int32)
    return pa.MapArray.from_arrays(offsets, pa.array(list(columns), _TEXT).take(keys), values)


def table_without_files(dataset: Location, manifest: Json, name: str) -> pa.Table:
    """The rows in the YAML of a dataset that has no parquet. With no list of the kind, only the columns."""
    if name == "simulation":
        return SIMULATION_SCHEMA.empty_table()
    tables = [_SCHEMAS[name].empty_table()]
    for stem in (record["name"] for record in manifest["details"][f"{name[:-1]}_lists"]):
        rows = _rows_of_yaml(dataset / stem / f"{stem}.yaml", stem, PodsOptions.parse(manifest["options"]))
        while some := list(itertools.islice(rows, _YAML_BATCH_ROWS)):
            tables.append(pa.Table.from_pylist(some, _SCHEMAS[name]))
    return pa.concat_tables(tables)


def _rows_of_yaml(path: Location, stem: str, options: PodsOptions) -> Iterator[Json]:
    for document in parsing.read_documents(path):
        if document["kind"] in ("Pod", "Node"):
            row = (_pod_row if document["kind"] == "Pod" else _node_row)(document, options)
            row |= {"list": stem, "name": document["metadata"]["name"]}
            yield {
                key: None if isinstance(value, float) and math.isnan(value) else value
                for key, value in row.items()
            }


def _pod_row(pod: Json, options: PodsOptions) -> Json:
    metadata, requests = pod["metadata"], pod["spec"]["containers"][0]["resources"]["requests"]
    annotations = metadata["annotations"]
    share = 1000 if options.counts_whole_gpus else int(annotations.get(GPU_MILLI, 0))
    times = {"created": parsing.moment(pod, CREATED), "deleted": parsing.moment(pod, DELETED)}
    return {
        "job": metadata["labels"].get(JOB_LABEL, metadata["name"]),
        "gpus": int(annotations.get(GPU_COUNT, 0)) * share / 1000,
        "cpu_cores": round(parsing.requested(pod, "cpu"), 3),
        "memory_gib": parsing.requested(pod, "memory") / 2**30 if "memory" in requests else None,
        "gpu_models": annotations.get(GPU_MODEL),
        "running_seconds": round(parsing.running_seconds(pod), 3),
        "labels": metadata["labels"],
        **{name: round(seconds * 1000) for name, seconds in times.items() if not math.isnan(seconds)},
    }


def _node_row(node: Json, options: PodsOptions) -> Json:
    is_simulator = options.target == "simulator"
    resource, model_label = (
        (GPU_MILLI, GPU_MODEL) if is_simulator else (options.gpu_resource, options.model_label)
    )
    labels = node["metadata"]["labels"]
    added = ("kubernetes.io/", "beta.kubernetes.io/")
    own = {
        key: value
        for key, value in labels.items()
        if not key.startswith(added) and key not in (model_label, "node-ip")
    }
    if options.target == "kwok":
        del own["type"]
    return {
        "gpus": parsing.offered(node, resource) / (1000 if resource == GPU_MILLI else 1),
        "cpu_cores": round(parsing.offered(node, "cpu"), 3),
        "memory_gib": parsing.offered(node, "memory") / 2**30,
        "gpu_model": labels.get(model_label),
        "labels": own,
    }
