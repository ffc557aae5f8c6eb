"""Tailrace: ETL pipelines that run in one process or on Apache Airflow."""

from typing import TYPE_CHECKING, Any

from tailrace.core.errors import InputError, TailraceError, TransientError, UsageError

if TYPE_CHECKING:
    from tailrace.api import path, run, status, verify

__version__ = "1.0.0"
__all__ = ["InputError", "TailraceError", "TransientError", "UsageError", "path", "run", "status", "verify"]


def __getattr__(name: str) -> Any:
    # On first use, because every command and every DAG parse imports this package.
    if name in __all__:
        from tailrace import api

        return getattr(api, name)
    raise AttributeError(f"module 'tailrace' has no attribute {name!r}")
