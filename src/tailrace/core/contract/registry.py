"""Find pipelines by name."""

from __future__ import annotations

import importlib
from functools import cache
from pathlib import Path
from typing import Any

import tailrace
from tailrace.core.contract.pipeline import Pipeline
from tailrace.core.errors import UsageError, shown


@cache
def pipeline_names() -> tuple[str, ...]:
    """The sub-packages that declare a pipeline."""
    found = {file.parent.name for root in tailrace.__path__ for file in Path(root).glob("*/pipeline.py")}
    return tuple(sorted(found - {"core"}))


def get_pipeline(name: str) -> Pipeline[Any]:
    if name not in pipeline_names():
        raise UsageError(f"no pipeline is called {shown(name)}. Choose from: {', '.join(pipeline_names())}.")
    return importlib.import_module(f"tailrace.{name}.pipeline").PIPELINE
