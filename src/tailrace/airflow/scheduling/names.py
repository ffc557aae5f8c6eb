"""The ids of Tailrace's DAGs and of the runs that it starts."""

from __future__ import annotations

import re
from datetime import date, timedelta

#: Start the ids of the runs that the dispatcher starts: for a backfill, and for anything else.
CATCH_UP, UPKEEP = "catchup__", "upkeep__"
#: No feed has a dot in its name.
ALERTS_DAG = "tailrace.alerts"


def dag_id_of(feed: str) -> str:
    return f"tailrace_{feed}"


def asset_uri_of(feed: str) -> str:
    return f"tailrace://published/{feed}"


def run_id_of(kind: str, partition: str, token: str) -> str:
    """Airflow allows fewer characters in a run's id than a partition's name may have."""
    return f"{kind}{re.sub(r'[^A-Za-z0-9_-]+', '_', partition)}__{token}"


def is_started_by_tailrace(run_id: str) -> bool:
    """Airflow calls these runs manual, but no person asked for this one partition."""
    return run_id.startswith((CATCH_UP, UPKEEP))


def is_catching_up(run_id: str) -> bool:
    """Whether a run is a backfill's, or an old scheduled one that was cleared."""
    if scheduled := re.match(r"scheduled__(\d{4}-\d\d-\d\d)", run_id):
        return scheduled[1] < (date.today() - timedelta(days=1)).isoformat()
    return run_id.startswith(("backfill__", CATCH_UP))
