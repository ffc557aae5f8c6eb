"""`set_aside.parquet`: the spans that no store holds, with the reasons, in the columns of a span table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tailrace.sdk import Job, atomic_write
from tailrace.sdk.arrays import Array, join_records
from tailrace.traces.layout import DROP, LATENCY, SET_ASIDE
from tailrace.traces.readers.tables.tracevae import ID_COLUMNS
from tailrace.traces.spans import FAILED, LINE_BITS, NO_START, REASONS, SPAN_ASIDE, Name

VERSION = 2
_ROW_GROUP = 1 << 16


def write_set_aside(job: Job[Any], rounds: Iterable[list[Array]], names: Sequence[Name]) -> None:
    texts = {
        "files": [file.name.encode(errors="backslashreplace").decode() for file in job.inputs],
        "reasons": REASONS,
        "services": [service for service, _ in names],
        "operations": [operation for _, operation in names],
    }
    lookups = {name: pa.array(values, pa.string()) for name, values in texts.items()}
    pending = np.zeros(0, SPAN_ASIDE)
    schema = _as_table(pending, **lookups).schema.with_metadata({"tailrace_format_version": str(VERSION)})
    with (
        atomic_write(job.output / f"{SET_ASIDE}.parquet", durable=False) as file,
        pq.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        for heads in rounds:
            pending = join_records([pending, *heads])
            pending = pending.take(np.argsort(pending["position"], kind="stable"))
            job.meter.advance(sum(map(len, heads)))
            while len(pending) >= _ROW_GROUP:
                writer.write_table(_as_table(pending[:_ROW_GROUP], **lookups))
                pending = pending[_ROW_GROUP:]
        if len(pending):
            writer.write_table(_as_table(pending, **lookups))


def _as_table(
    spans: Array, files: pa.Array, reasons: pa.Array, services: pa.Array, operations: pa.Array
) -> pa.Table:
    return pa.table(
        {
            "reason": reasons.take(spans["reason"]),
            "file": files.take(spans["position"] >> LINE_BITS),
            "place": spans["position"] & ((1 << LINE_BITS) - 1),
            **{column: spans[field] for field, column in ID_COLUMNS.items()},
            "startTime": pa.array(spans["start"], pa.timestamp("us"), mask=spans["start"] == NO_START),
            "nanosecond": np.zeros(len(spans), np.int64),
            "duration": np.nan_to_num(spans["duration"]),
            "DBhash": spans["is_database"].astype(np.int64),
            "serviceName": services.take(spans["name"]),
            "operationName": operations.take(spans["name"]),
            "status": pa.array(["", "error"]).take(spans["flags"] & FAILED),
            "graphStructureLabel": (spans["label"] == DROP).astype(np.int64),
            "graphLatencyLabel": (spans["label"] == LATENCY).astype(np.int64),
        }
    )
