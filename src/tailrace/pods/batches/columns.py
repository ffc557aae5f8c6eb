"""A batch of jobs, pods or nodes, and operations on its columns.

A batch has a column for each field that its list has, and always `line`, `name`, `cpu` and `gpus`. Jobs and
pods also have `gpu_milli`. Numbers are NumPy floats in the units of `readers/units.py`, with NaN for no
value. Text is an Arrow array. Labels and annotations are columns whose names start with LABEL or ANNOTATION.

A job's `gpus` are whole cards, and its MIG `slices` are counts as in `gpu_types.py`. A node's `gpus` include
its slices' shares, and it has such counts as `gpu_types` if one model does not describe it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Batch: TypeAlias = dict[str, Any]

LABEL, ANNOTATION = "label:", "annotation:"
#: Every worker of a job has this label, with the job's name.
JOB_LABEL = "scheduling.x-k8s.io/pod-group"
#: Jobs and nodes from Slurm have this label, if their list names their cluster.
CLUSTER_LABEL = "cluster"


def length(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def select(batch: Batch, rows: Any) -> Batch:
    """Some rows, given as a slice, a mask or positions."""
    if isinstance(rows, slice):
        return {name: column[rows] for name, column in batch.items()}
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: column.take(positions) for name, column in batch.items()}


def numbers(batch: Batch, name: str, default: float = np.nan) -> NDArray[np.float64]:
    """A column of numbers, which is all `default` if the list lacks it."""
    return batch[name] if name in batch else np.full(length(batch), float(default))


def texts(batch: Batch, name: str) -> pa.Array:
    """A column of text, which is all null if the list lacks it."""
    return batch[name] if name in batch else pa.nulls(length(batch), pa.string())


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Where a batch lacks a column, its rows have no value there."""
    is_text = {name: isinstance(column, pa.Array) for batch in batches for name, column in batch.items()}
    return {
        name: pa.concat_arrays([texts(batch, name) for batch in batches])
        if is_text[name]
        else np.concatenate([numbers(batch, name) for batch in batches])
        for name in is_text
    }


def is_given(column: pa.Array) -> NDArray[np.bool_]:
    return column.is_valid().to_numpy(zero_copy_only=False)


def holds(column: pa.Array, test: Callable[[str], bool], if_null: bool = False) -> NDArray[np.bool_]:
    return each_distinct(column, test, pa.bool_()).fill_null(if_null).to_numpy(zero_copy_only=False)


def each_distinct(texts: pa.Array, convert: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Apply a Python function to a column, once for each distinct text. Nulls stay."""
    encoded = texts.dictionary_encode()
    return pa.array(map(convert, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def distinct_texts(column: pa.Array) -> list[str]:
    return column.unique().drop_null().to_pylist()


def mismatches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which texts do not match from end to end. A null is no mismatch."""
    found = pc.match_substring_regex(texts, f"^(?:{pattern})$")
    return ~found.fill_null(True).to_numpy(zero_copy_only=False)
