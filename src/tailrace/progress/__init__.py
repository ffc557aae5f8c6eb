"""Progress and time left of makeflow logs, Tailrace runs and Airflow DAG runs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tailrace.progress.snapshot import Category, Counts, Snapshot

if TYPE_CHECKING:
    from tailrace.progress.makeflow import MakeflowLog
    from tailrace.progress.pipeline_run import PipelineRun

__all__ = ["Category", "Counts", "MakeflowLog", "PipelineRun", "Snapshot"]

# These need NumPy, which parsing a DAG file must not import.
_LAZY = {"MakeflowLog": "makeflow", "PipelineRun": "pipeline_run"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
