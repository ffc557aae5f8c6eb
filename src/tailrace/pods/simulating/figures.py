"""The figures of a simulation's runs, and their means over the seeds."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import pyarrow as pa

from tailrace.sdk.contract import Json

_SETTINGS = {"list": pa.string(), "policy": pa.string(), "cluster": pa.string(), "queueing": pa.string()}
_SETTINGS |= {"load": pa.float64(), "nodes": pa.int64(), "gpus": pa.float64()}
_COUNTS = ("pods_placed", "pods_never_placed")
_MEASURED = (
    *("allocated_percent", "mean_wait_seconds", "median_wait_seconds", "p99_wait_seconds"),
    *("mean_gpu_use_share", "mean_fragmentation_share", "mean_unusable_gpu_share", "duration_seconds"),
)
#: A row for each run.
SCHEMA = pa.schema(
    _SETTINGS | dict.fromkeys(["seed", *_COUNTS], pa.int64()) | dict.fromkeys(_MEASURED, pa.float64()),
    {"tailrace_format_version": "1"},
)


def summarise(runs: Sequence[Json]) -> Json:
    """Each figure's mean. With several seeds, `margins` has half the width of its 95 % interval."""
    values = {
        name: [run[name] for run in runs]
        for name in (*_MEASURED, *_COUNTS)
        if all(name in run for run in runs)
    }
    means = {name: round(statistics.fmean(own), 4) for name, own in values.items()}
    margins = {
        name: round(_student_t(len(own) - 1) * statistics.stdev(own) / math.sqrt(len(own)), 4)
        for name, own in values.items()
        if len(own) > 1
    }
    return {name: runs[0][name] for name in _SETTINGS} | {"seeds": len(runs), **means, "margins": margins}


def _student_t(degrees: int) -> float:
    """The 97.5th percentile. From five degrees of freedom, a series gives it to within 1 %."""
    if degrees < 5:
        return (12.706, 4.303, 3.182, 2.776)[degrees - 1]
    return 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3
