"""What the overview counts as running."""

from tailrace.airflow.scheduling.dag_runs import DagRun
from tailrace.airflow.ui.backfills import Queue
from tailrace.airflow.ui.overview import _other_runs
from tailrace.store.backfill_records import BackfillDay, BackfillRecord


def test_a_backfills_day_that_has_just_started_is_not_counted_twice():
    backfill = BackfillRecord(
        id="b", feed="words", by="ana", days=[BackfillDay(feed="words", partition="own")]
    )
    runs = [(name, DagRun("tailrace_words", name, "manual", "queued", None, {})) for name in ("own", "other")]

    assert _other_runs(Queue("words", runs, [], is_paused=False, has_dag=True), [], [backfill]) == 1
