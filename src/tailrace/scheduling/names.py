"""The ids of Tailrace's DAGs and of the runs that it starts."""

from __future__ import annotations

import re
from datetime import date, timedelta

#: Starts the id of a run that `tailrace backfill` triggers outside an Airflow backfill.
CATCH_UP = "catchup__"


def dag_id_of(pipeline: str) -> str:
    return f"tailrace_{pipeline}"


def is_catching_up(run_id: str) -> bool:
    """Whether a run is a backfill's, or an old scheduled one that was cleared."""
    if scheduled := re.match(r"scheduled__(\d{4}-\d\d-\d\d)", run_id):
        return scheduled[1] < (date.today() - timedelta(days=1)).isoformat()
    return run_id.startswith(("backfill__", CATCH_UP))
