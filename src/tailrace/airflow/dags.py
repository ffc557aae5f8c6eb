"""A feed's DAG, made from the settings."""

from __future__ import annotations

from typing import Any

from airflow.sdk import DAG, AssetOrTimeSchedule, CronDataIntervalTimetable, get_parsing_context

from tailrace.airflow.alerts import make_notifier
from tailrace.airflow.arrivals import arrivals_asset
from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.forms import form_params
from tailrace.airflow.groups import pipeline_tasks
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.workspace import current_feeds
from tailrace.config.feed import Feed
from tailrace.config.settings import Settings
from tailrace.sdk.errors import UsageError, explain
from tailrace.sdk.registry import BUILT_IN, SetupProblem

_IF_IT_FAILS = """

**If it fails:** the task's log names the file and the cause. Fix it and clear the failed tasks; finished
shards are kept. If a check held the result back, the day's page under **Tailrace** shows why, and
can approve it.
"""


def feed_dag(name: str, doc: str | None = None) -> DAG:
    feeds = current_feeds()
    feed = feeds.require(name)
    with DAG(
        dag_id_of(name),
        description=feed.pipeline.description,
        schedule=_schedule(feed, feeds.settings),
        params=form_params(name),
        doc_md=doc or feed.pipeline.description + _IF_IT_FAILS,
        auto_register=False,  # The file that reports problems builds these too, and must not offer them.
        **dag_defaults(feed.pipeline.name),
    ) as dag:
        pipeline_tasks(name, use_form=True)
    return dag


def _schedule(feed: Feed, settings: Settings) -> Any:
    """The dispatcher starts the runs of a feed that reads others, and of the partitions that arrive."""
    clock = (
        CronDataIntervalTimetable(feed.period.cron, timezone=settings.timezone) if feed.is_scheduled else None
    )
    if not feed.picks_up_arrivals(settings):
        return clock
    arrivals = [arrivals_asset(feed.name)]
    return AssetOrTimeSchedule(timetable=clock, assets=arrivals) if clock else arrivals


def added_dags() -> tuple[list[DAG], list[SetupProblem]]:
    """The DAGs of the feeds that have no DAG file of their own, and the problems of those that get none."""
    feeds, wanted = current_feeds(), get_parsing_context().dag_id
    # Each task parses its DAG's file again, and needs only its own DAG.
    names = (
        [wanted.removeprefix(dag_id_of(""))] if wanted else [name for name in feeds if name not in BUILT_IN]
    )
    dags, problems = [], [] if wanted else list(feeds.problems)
    for path, arguments in () if wanted else feeds.settings.notifiers.items():
        try:
            make_notifier(path, arguments)
        except UsageError as error:
            problems.append(SetupProblem("notifiers", str(error)))
    for name in names:
        try:
            (dag := feed_dag(name)).validate()
            dags.append(dag)
        except Exception as error:  # A user's option can have a default that Airflow refuses, for instance.
            problems.append(
                SetupProblem(name, f"{name}: its DAG cannot be built: {explain(error) or repr(error)}")
            )
    return dags, problems


def raise_problems() -> None:
    if problems := added_dags()[1]:
        raise UsageError(
            "\n".join(
                ["These cannot be used. The other feeds are not affected.", *(f.message for f in problems)]
            )
        )
