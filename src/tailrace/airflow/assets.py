"""The Asset that stands for a pipeline's datasets."""

from __future__ import annotations

from airflow.sdk import Asset

from tailrace.core.contract.registry import get_pipeline


def dataset_asset(pipeline: str) -> Asset:
    """It gets an event for each dataset that is published, with the run's result as its `extra`."""
    name = get_pipeline(pipeline).name
    return Asset(name=f"tailrace_{name}", uri=f"tailrace://published/{name}", group="dataset")
