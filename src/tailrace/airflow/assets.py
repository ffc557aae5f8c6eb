"""The Asset that stands for a feed's datasets."""

from __future__ import annotations

from airflow.sdk import Asset

from tailrace.airflow.scheduling.names import asset_uri_of, dag_id_of
from tailrace.airflow.workspace import current_feeds


def dataset_asset(pipeline: str) -> Asset:
    """It gets an event whenever a version becomes current, with that version's description as its `extra`."""
    return asset_of(current_feeds().require(pipeline).name)


def asset_of(feed: str) -> Asset:
    """The same, without reading the settings to see that there is such a feed."""
    return Asset(name=dag_id_of(feed), uri=asset_uri_of(feed), group="dataset")
