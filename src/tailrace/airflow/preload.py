"""Imported by a process that forks tasks, so that they need not import these libraries again."""

import importlib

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
