"""Tailrace's DAGs, for Airflow's `dag_bundle_config_list`."""

from __future__ import annotations

from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle

from tailrace.sdk.packaged import packaged


class PackagedDags(LocalDagBundle):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(path=str(packaged("dags")), **kwargs)
