"""What templates can call, as `macros.tailrace.<name>`."""

from __future__ import annotations


def path(pipeline: str, partition: str) -> str:
    """The folder of a partition's current version. An error if it has not been published."""
    from tailrace import api
    from tailrace.airflow.workspace import open_workspace

    return str(api.path(pipeline, partition, home=open_workspace().home))
