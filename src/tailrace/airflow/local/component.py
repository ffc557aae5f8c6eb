"""The `airflow` command, as `tailrace up` starts it."""

from __future__ import annotations

import ctypes
import importlib
import signal
import sys

from tailrace.airflow.compat import audit_log

_PR_SET_PDEATHSIG = 1
# Tasks and DAG parses are forked, so what their parent has imported costs them nothing.
_PRELOADED = {"dag-processor": "tailrace.airflow.dags", "scheduler": "tailrace.airflow.preload"}


def main() -> None:
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # Even `kill -9` of `tailrace up` then leaves no server.
    from airflow.__main__ import main as airflow_main

    if module := _PRELOADED.get(sys.argv[1]):
        importlib.import_module(module)
    if sys.argv[1] == "api-server":
        audit_log.write_off_the_event_loop()
    airflow_main()


if __name__ == "__main__":
    main()
