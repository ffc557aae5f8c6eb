"""Tailrace: ETL pipelines that run in one process or on Apache Airflow."""

from typing import TYPE_CHECKING

from tailrace.sdk.errors import InputError, TailraceError, TransientError, UsageError
from tailrace.sdk.lazy import lazy_exports

if TYPE_CHECKING:
    from tailrace.api import (
        approve,
        backfill,
        diff,
        erase,
        history,
        new,
        path,
        problems,
        query,
        reject,
        rename,
        rollback,
        run,
        status,
        verify,
    )

__version__ = "2.0.0"
__all__ = [
    "InputError",
    "TailraceError",
    "TransientError",
    "UsageError",
    "approve",
    "backfill",
    "diff",
    "erase",
    "history",
    "new",
    "path",
    "problems",
    "query",
    "reject",
    "rename",
    "rollback",
    "run",
    "status",
    "verify",
]

# Every command and every DAG parse imports this package, and few of them need the API.
__getattr__ = lazy_exports("tailrace.api", __all__)
