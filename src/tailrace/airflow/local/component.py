"""The `airflow` command, as `tailrace up` starts it."""

from __future__ import annotations

import ctypes
import importlib
import signal
import sys

_PR_SET_PDEATHSIG = 1
# Tasks and DAG parses are forked, so what their parent has imported costs them nothing. TensorFlow is left
# to the tasks that need it: it would hold 600 MiB for good.
_PRELOADED = {
    "dag-processor": ["tailrace.airflow.groups"],
    "scheduler": [
        "tailrace.airflow.groups",
        "tailrace.core.catalog",
        "tailrace.core.tables",
        "altair",
        "numba",
        "pandas",
        "pyarrow.parquet",
    ],
}


def main() -> None:
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # Even `kill -9` of `tailrace up` then leaves no server.
    from airflow.__main__ import main as airflow_main

    for module in _PRELOADED.get(sys.argv[1], []):
        importlib.import_module(module)
    airflow_main()


if __name__ == "__main__":
    main()
