"""Imported by a process that forks tasks, so that they need not import and prepare all this again."""

import importlib
import pkgutil

from pydantic import BaseModel

from tailrace.airflow.assets import asset_of
from tailrace.sdk.options import Model
from tailrace.sdk.registry import built_in
from tailrace.sdk.report.page import report_template
from tailrace.sdk.storage.stored import Part

# Not TensorFlow: it would hold 600 MiB for good, and only genomics needs it.
for _module in (
    "tailrace.airflow.dags",
    "tailrace.store.catalog",
    "tailrace.sdk.tables.files",
    "numba",
    "pandas",
    "pyarrow.parquet",
):
    importlib.import_module(_module)

for _part in ("pods", "traces", "words"):
    built_in(_part)
    _stages = importlib.import_module(f"tailrace.{_part}.stages")
    for _stage in pkgutil.iter_modules(_stages.__path__, f"{_stages.__name__}."):
        importlib.import_module(_stage.name)


def _build(model: type[BaseModel]) -> None:
    """Our models are built at their first use, which keeps commands quick but would slow every task."""
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build(subclass)


_build(Part)
_build(Model)
report_template()
asset_of("pods")  # The first Asset makes Airflow load its providers.
