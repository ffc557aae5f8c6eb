"""Imported by a Celery worker before it forks, so that its tasks need not import these again."""

import importlib

# Not TensorFlow: it would hold 600 MiB in every worker, and only genomics needs it.
_MODULES = [
    "tailrace.airflow.groups",
    "tailrace.core.catalog",
    "tailrace.core.tables",
    "altair",
    "numba",
    "pandas",
    "pyarrow.parquet",
    "s3fs",
    "upath.implementations.cloud",
]

for _module in _MODULES:
    importlib.import_module(_module)
