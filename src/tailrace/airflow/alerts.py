"""Alerts, through the notifiers that the settings name."""

from __future__ import annotations

import inspect
import logging
import pkgutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from airflow.sdk import Context, conf, get_current_context, task

from tailrace.airflow.scheduling.names import ALERTS_DAG, CATCH_UP, dag_id_of
from tailrace.airflow.workspace import current_settings, open_workspace
from tailrace.runner.run import Run
from tailrace.sdk.errors import TailraceError, UsageError, one_line
from tailrace.sdk.summary import counted
from tailrace.store.backfill_records import read_backfill

log = logging.getLogger(__name__)

_DAYS_NAMED = 20
_BAD_ENDS = ("failed", "held")
_TEXT = "{{ tailrace.subject }}\n{{ tailrace.cause }}\n{{ tailrace.link }}"
#: What a notifier gets for these arguments, if it takes them and the settings do not give them. They are
#: templates, so that what a message quotes from a user's file is never rendered as one.
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["subject", "title", "summary"], "{{ tailrace.subject }}"),
    **dict.fromkeys(["text", "message", "body", "content"], _TEXT),
    "html_content": '<pre style="white-space: pre-wrap">{{ tailrace.cause | e }}</pre>'
    '<p><a href="{{ tailrace.link | e }}">{{ tailrace.link | e }}</a></p>',
    "json": {"text": _TEXT}
    | {key: "{{ tailrace.%s }}" % key for key in ("feed", "partition", "cause", "link")},  # noqa: UP031
}
#: An argument that the settings give in place of one of those.
_ALTERNATIVES = {"html_content": "template", "json": "data"}


@dataclass(frozen=True)
class Alert:
    """Templates have this as `tailrace`."""

    feed: str
    partition: str
    subject: str
    cause: str
    link: str


def make_notifier(path: str, arguments: Mapping[str, Any] | None) -> Any:
    """A new one for each alert, since a notifier renders its templates in place."""
    given = dict(arguments or {})
    try:
        kind = pkgutil.resolve_name(path)
        taken = inspect.signature(kind).parameters
        defaults = {k: v for k, v in _DEFAULTS.items() if k in taken and _ALTERNATIVES.get(k) not in given}
        return kind(**defaults | given)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"the notifiers setting names {path}, which cannot be used: {error}.") from None


def send(alert: Alert, context: Mapping[str, Any]) -> None:
    """Raises only after every notifier has been tried, so that one which fails silences no other."""
    failures = []
    for path, arguments in current_settings().notifiers.items():
        try:
            make_notifier(path, arguments)({**context, "tailrace": asdict(alert)})
        except Exception as error:
            log.exception("%s could not send the alert.", path)
            failures.append(f"{path} could not send the alert: {error}")
    if failures:
        raise TailraceError("\n".join(failures))


def _link(*steps: str) -> str:
    base = conf.get("api", "base_url", fallback="") or current_settings().airflow_url
    base = base or f"http://localhost:{conf.get('api', 'port')}"
    return "/".join([base.rstrip("/"), *(quote(step, safe="") for step in steps)])


def on_dag_failure(context: Context) -> None:
    """Close the records that a failed DAG run left open, and send an alert for each failed partition."""
    from tailrace.store.catalog import Catalog

    workspace, (dag_id, run_id) = open_workspace(), (context["dag"].dag_id, context["run_id"])
    records = [r for r in Catalog(workspace).runs(dag_run=(dag_id, run_id)) if r.action != "cleared"]
    # Airflow calls this seconds later, by when someone may have cleared the run and set it going again.
    ended = getattr(context.get("dag_run"), "end_date", None)
    if ended and any(r.updated > ended.timestamp() and r.state not in _BAD_ENDS for r in records):
        return
    for record in records:
        Run(workspace, record).fail("the DAG run failed. Its tasks' logs say why.")
    if run_id.startswith(CATCH_UP) or dag_id == ALERTS_DAG:  # A backfill sends one summary.
        return
    run_page = _link("dags", dag_id, "runs", run_id)
    failed = [record for record in records if record.state in _BAD_ENDS]
    for record in failed:
        feed, partition = record.pipeline, record.partition
        subject = " ".join(
            filter(None, [feed, one_line(partition), "is held" if record.state == "held" else "failed"])
        )
        link = _link("tailrace", "datasets", feed, partition) if partition else run_page
        send(Alert(feed, partition, subject, record.message, link), context)
    if not failed:
        cause = next((record.message for record in records), "The log of its failed task says why.")
        send(Alert(dag_id.removeprefix(dag_id_of("")), "", f"{dag_id} failed", cause, run_page), context)


def alert_of_silence(context: Context, feed: str, silence: str) -> None:
    send(
        Alert(
            feed, "", f"{feed} has no new data", f"{feed}: {silence}", _link("tailrace", "pipelines", feed)
        ),
        context,
    )


@task(retries=0)  # Another try would repeat it through the notifiers that work.
def send_alert() -> None:
    """The summary of the backfill that the run's configuration names, or else a test."""
    context = get_current_context()
    record = read_backfill(open_workspace(), str((context["dag_run"].conf or {}).get("backfill")))
    if record is None:
        send(
            Alert("", "", "A test of Tailrace's alerts", "Nothing is wrong.", _link("tailrace", "")), context
        )
        return
    counts = ", ".join(f"{count:,} {state}" for state, count in record.counts.items())
    problems = [day for day in record.days if day.state in _BAD_ENDS]
    lines = [f"{counted(len(record.days), 'partitions')}: {counts}."]
    lines += [f"{day.feed} {day.partition}, {day.state}: {day.detail}" for day in problems[:_DAYS_NAMED]]
    lines += [f"... and {len(problems) - _DAYS_NAMED:,} more"] if problems[_DAYS_NAMED:] else []
    link = _link("tailrace", "pipelines", record.feed, "backfills", record.id)
    send(
        Alert(record.feed, "", f"The backfill of {record.feed} has ended: {counts}", "\n".join(lines), link),
        context,
    )
