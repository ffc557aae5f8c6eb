"""The `apache_airflow_provider` entry point."""

from __future__ import annotations

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "tailrace",
        "name": "Tailrace",
        "description": "Pipelines for traces, GPU cluster workloads, text corpora and sequencing reads.",
        "extra-links": ["tailrace.airflow.links.ReportLink", "tailrace.airflow.links.DatasetLink"],
    }
