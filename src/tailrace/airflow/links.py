"""Buttons on a task's page that lead to what it published."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink, conf

from tailrace.core.report.page import REPORT


class DatasetLink(BaseOperatorLink):
    name = "Dataset"
    below = ""

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not operator.published_partition:
            return ""
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        partition = quote(operator.published_partition, safe="")
        return f"{base}/tailrace/datasets/{operator.pipeline}/{partition}{self.below}"


class ReportLink(DatasetLink):
    name = "Report"
    below = f"/files/{REPORT}"
