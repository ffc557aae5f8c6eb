"""What a backfill would run, and why. This needs no Airflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.lateness import states_with_unfetched
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.sources import FeedSource
from tailrace.core.workspace.status import PartitionStatus, partition_states
from tailrace.scheduling.client import Json
from tailrace.scheduling.dag_runs import make_conf
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.partitions import as_day
from tailrace.sdk.summary import counted

#: A feed that fetches would get a run for every day of a mistyped year.
MAX_FETCHED_DAYS = 3660


@dataclass(frozen=True)
class PlannedDay:
    feed: str
    partition: str
    state: str
    detail: str
    #: The feed whose new version will start this run. None if the backfill starts it.
    after: str | None = None


@dataclass
class Plan:
    feed: str
    choices: Json  #: The configuration of the feed's own runs. The feeds after it follow their settings.
    overview: str = ""
    #: Each feed follows its source. Days that are running already are among them, to be waited for.
    days: list[PlannedDay] = field(default_factory=list)
    left: list[PlannedDay] = field(default_factory=list)  #: Not in order, but only a person can mend them.

    @property
    def needed(self) -> list[PlannedDay]:
        return [day for day in self.days if day.state != "running"]


def plan_backfill(
    workspace: Workspace,
    name: str,
    first: date | str | None = None,
    last: date | str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    force: bool = False,
    reset_options: bool = False,
) -> Plan:
    """With neither `first` nor `last`, it covers every partition, the named ones too."""
    feed = workspace.feed(name)
    span = _span(workspace, feed, _day("first", first), _day("last", last))
    plan = Plan(name, make_conf(feed, options, force=force, reset_options=reset_options))
    states: dict[str, dict[str, PartitionStatus]] = {}
    for each in [feed, *workspace.feeds.readers_of(name)]:
        found = states_with_unfetched(workspace, each, span) if span[0] <= span[1] else []
        found += [] if first or last else partition_states(workspace, each.name, undated=True)
        states[each.name] = {status.partition: status for status in found}
        if each is feed:
            plan.overview = _overview(found, (span[1] - span[0]).days + 1 if first and last else None)
            plan.days += _own_days(workspace, feed, found, plan.choices)
        else:
            plan.days += list(_reader_days(each, states, plan.days))
        planned = {day.partition for day in plan.days if day.feed == each.name}
        plan.left += [_as_is(s) for s in found if s.state != "published" and s.partition not in planned]
    return plan


def _day(end: str, value: date | str | None) -> date | None:
    if value and not as_day(str(value)):
        raise UsageError(f"the {end} day, {shown(str(value))}, is not a date such as 2026-01-31.")
    return as_day(str(value)) if value else None


def _span(workspace: Workspace, feed: Feed, first: date | None, last: date | None) -> tuple[date, date]:
    if first and last and first > last:
        raise UsageError(f"the first day, {first}, is after the last, {last}.")
    if not feed.fetch:
        return first or date.min, last or date.max
    # Every past day of such a feed is missing until it is fetched, so an open range starts at its first.
    known = [*FeedSource(workspace, feed).partitions(), *Catalog(workspace).datasets(feed.name)]
    first = first or min(filter(None, map(as_day, known)), default=workspace.today() - timedelta(days=1))
    if (days := (min(last or date.max, workspace.today()) - first).days) > MAX_FETCHED_DAYS:
        raise UsageError(
            f"{feed.name} would fetch {days:,} days from {first}. The limit is {MAX_FETCHED_DAYS:,}."
        )
    return first, last or date.max


def _overview(states: Sequence[PartitionStatus], days: int | None) -> str:
    counts: dict[str, int] = {**Counter(s.state for s in states), "with no data": (days or 0) - len(states)}
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count > 0)
    total = counted(days, "days") if days else counted(len(states), "partitions")
    return f"{total}: {parts}." if parts else f"{total}."


def _as_is(status: PartitionStatus, detail: str | None = None) -> PlannedDay:
    return PlannedDay(status.pipeline, status.partition, status.state, detail or status.detail)


def _is_in_airflow(status: PartitionStatus) -> bool:
    return status.state == "running" and bool(status.run and status.run.dag_id)


def _own_days(
    workspace: Workspace, feed: Feed, states: Sequence[PartitionStatus], choices: Json
) -> Iterator[PlannedDay]:
    ledgers = Catalog(workspace).ledgers(feed.name) if choices else {}
    for status in states:
        manifest, ledger = status.manifest, ledgers.get(status.partition)
        if status.needs_a_run or (_is_in_airflow(status) and not choices):
            yield _as_is(status)
        elif status.state == "running":
            continue
        elif choices.get("force"):
            yield _as_is(status, "forced")
        elif choices and status.state == "held":
            yield _as_is(status, "tried again with these options")
        elif choices and manifest and not manifest.source_set_by_hand:
            is_rolled_back = ledger and ledger.rollback_in_force(manifest.version)
            if not is_rolled_back and (changed := _changed_options(workspace, feed, manifest, choices)):
                yield _as_is(status, f"options change: {', '.join(changed)}")


def _changed_options(workspace: Workspace, feed: Feed, manifest: Manifest, choices: Json) -> list[str]:
    changed = []
    for info in feed.pipeline.options.describe():
        if info.name in choices:
            old = manifest.options.get(info.name, info.default)
            old = str(workspace.resolve(old)) if info.is_path and old else old
            if info.affects_results and choices[info.name] != old:
                changed.append(info.name)
        elif choices.get("reset_options") and info.name in manifest.options_set_by_hand:
            changed.append(info.name)
    return changed


def _reader_days(
    reader: Feed, states: Mapping[str, Mapping[str, PartitionStatus]], planned: Sequence[PlannedDay]
) -> Iterator[PlannedDay]:
    """A day starts by itself when its source publishes. If the source has nothing new, it must be started."""
    own, source = states[reader.name], str(reader.after)
    coming = {day.partition: day.state for day in planned if day.feed == source}
    for partition in sorted({*coming, *own}):
        status, upstream = own.get(partition), states[source].get(partition)
        # The repeat of a failed run may find the current version up to date, and then announces nothing.
        may_be_silent = bool(upstream and upstream.state == "failed" and upstream.manifest)
        is_due = bool(status and (status.needs_a_run or _is_in_airflow(status)))
        if status and is_due and (partition not in coming or may_be_silent):
            yield _as_is(status)
        elif partition in coming:
            state = "running" if coming[partition] == "running" else status.state if status else "missing"
            yield PlannedDay(reader.name, partition, state, f"follows {source}", after=source)
