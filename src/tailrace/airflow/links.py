"""Buttons on a task's page that lead to what it published."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink, conf

from tailrace.sdk.report.page import REPORT


class DatasetLink(BaseOperatorLink):
    name = "Dataset"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not operator.published_partition:
            return ""
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        partition = quote(operator.published_partition, safe="")
        return f"{base}/tailrace/datasets/{operator.pipeline}/{partition}"


class ReportLink(DatasetLink):
    """The report of the version that this task left as current, also after a later run has replaced it."""

    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        dataset = super().get_link(operator, ti_key=ti_key)
        version = operator.published_version
        return dataset and f"{dataset}/files/{REPORT}" + (f"?version={quote(version)}" if version else "")
