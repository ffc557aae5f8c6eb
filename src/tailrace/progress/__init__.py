"""Progress and time left of makeflow, Snakemake and Nextflow workflows, Tailrace runs and DAG runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tailrace.progress.snapshot import Category, Counts, Snapshot
from tailrace.sdk.lazy import lazy_exports

if TYPE_CHECKING:
    from tailrace.progress.makeflow.log import MakeflowLog
    from tailrace.progress.nextflow.log import NextflowLog
    from tailrace.progress.pipeline_run import PipelineRun
    from tailrace.progress.snakemake.log import SnakemakeLog

__all__ = ["Category", "Counts", "MakeflowLog", "NextflowLog", "PipelineRun", "SnakemakeLog", "Snapshot"]

# The sources need NumPy, which parsing a DAG file must not import.
_MODULES = {
    "MakeflowLog": "makeflow.log",
    "SnakemakeLog": "snakemake.log",
    "NextflowLog": "nextflow.log",
    "PipelineRun": "pipeline_run",
}


def __getattr__(name: str) -> Any:
    return lazy_exports(f"{__name__}.{_MODULES.get(name, 'snapshot')}", _MODULES)(name)
