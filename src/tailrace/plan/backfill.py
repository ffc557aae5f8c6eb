"""What a backfill would run, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from tailrace.config.feed import Feed
from tailrace.config.settings import Layer, is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.decide import Build, Cause, needs_a_run
from tailrace.plan.gaps import in_ranges
from tailrace.plan.recipes import SWITCHES, Request
from tailrace.plan.sources import DatasetSource, known_partitions
from tailrace.plan.status import FeedStatus, PartitionStatus
from tailrace.sdk.errors import UsageError
from tailrace.sdk.summary import counted

#: A feed that fetches would get a run for every period of a mistyped year.
MAX_FETCHED = 10_000


@dataclass(frozen=True)
class PlannedDay:
    feed: str
    partition: str
    state: str
    detail: str


@dataclass
class Plan:
    feed: str
    choices: dict[str, Any]  #: For the feed's own runs. The feeds after it follow their settings.
    first: str | None = None
    last: str | None = None
    overview: str = ""
    #: Each feed follows its sources. Those that are running already are among them, to be waited for.
    days: list[PlannedDay] = field(default_factory=list)
    left: list[PlannedDay] = field(default_factory=list)  #: Not as asked for, and only a person can fix them.

    @property
    def needed(self) -> list[PlannedDay]:
        return [day for day in self.days if day.state != "running"]


def make_choices(feed: Feed, options: Mapping[str, Any] | None, **switches: bool) -> dict[str, Any]:
    """The options and switches of a run, checked now so that a mistake does not fail a year of runs.

    The options may be text, as a form or a flag gives them. Relative paths start at the working folder.
    """
    origin, given = "the options that were typed", {k: v for k, v in (options or {}).items() if is_set(v)}
    feed.check_keys(given, origin)
    in_form = {info.name for info in feed.pipeline.options.describe() if info.in_form}
    if others := [name for name in given if name not in in_form]:
        raise UsageError(f"{others[0]} can be set only in the settings, or in a partition's options.yaml.")
    values = feed.options([Layer(given, origin, Path.cwd())])[0].model_dump() if given else {}
    return {name: values[name] for name in given} | {name: True for name, is_on in switches.items() if is_on}


def automatic_request(partition: str, choices: Mapping[str, Any]) -> Request:
    options = {name: value for name, value in choices.items() if name not in SWITCHES}
    return Request(
        partition, None, bool(choices.get("force")), options, bool(choices.get("reset_options")), False, True
    )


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
    feed, has_range = workspace.feed(name), bool(first or last)
    choices = make_choices(feed, options, force=force, reset_options=reset_options)
    plan = Plan(name, choices, str(first) if first else None, str(last) if last else None)
    span = _span(workspace, feed, first, last)
    for each in [feed, *workspace.feeds.downstream_of(name)]:
        period, following = each.period, _following(workspace, each, plan.days)
        start, end = period.covering(*span)

        def is_chosen(partition: str) -> bool:
            in_range = start <= partition <= end if period.has(partition) else not has_range  # noqa: B023
            return in_range or partition in following  # noqa: B023

        resolver = FeedStatus(workspace, each, is_chosen)
        statuses = resolver.all(period.between(start, min(end, period.last_ended())) if each.fetch else ())
        if each is feed:
            plan.overview = _overview(
                feed, statuses, resolver.survey.stored.periods, span if first and last else None
            )
        days = {
            p: PlannedDay(each.name, p, "missing", f"follows {source}") for p, source in following.items()
        }
        for status in statuses:
            if status.partition in following:
                days[status.partition] = PlannedDay(
                    each.name, status.partition, status.state, days[status.partition].detail
                )
                continue
            is_run, detail = _verdict(resolver, status, choices if each is feed else {})
            if is_run:
                days[status.partition] = PlannedDay(each.name, status.partition, status.state, detail)
            elif detail:
                plan.left.append(PlannedDay(each.name, status.partition, status.state, detail))
        plan.days += [days[partition] for partition in sorted(days)]
    return plan


def _verdict(resolver: FeedStatus, status: PartitionStatus, choices: Mapping[str, Any]) -> tuple[bool, str]:
    """Whether a partition runs, and why. One that is left has no reason if it is in order."""
    asked = resolver.of(status.partition, automatic_request(status.partition, choices)) if choices else status
    decision = (asked or status).decision
    if status.state == "running":
        return True, status.detail
    if needs_a_run(decision):
        is_new_reason = isinstance(decision, Build) and decision != status.decision
        return True, decision.detail if is_new_reason and (status.version or status.held) else status.detail
    if status.needs_a_run:
        return True, status.detail
    if status.state != "published":
        return False, status.detail
    return False, decision.detail if choices and decision.cause in (Cause.ROLLED_BACK, Cause.REJECTED) else ""


def _following(workspace: Workspace, feed: Feed, planned: Sequence[PlannedDay]) -> dict[str, str]:
    """The partitions that read any of the planned ones, each with that source."""
    coming = [(day.feed, day.partition) for day in planned if day.feed in feed.after]
    return DatasetSource(workspace, feed).reading(coming) if coming else {}


def _span(
    workspace: Workspace, feed: Feed, first: date | str | None, last: date | str | None
) -> tuple[str, str]:
    period = feed.period
    if first is None and feed.fetch:  # All of its past is missing until it is fetched.
        known = known_partitions(workspace, feed.name)
        first = min(filter(period.has, known), default=period.last_ended())
        first = min(first, period.covering(last, last)[0]) if last else first
    start, end = period.covering(first or "1000-01-01", last or "9000-01-01")
    if start > end:
        raise UsageError(f"the first {period.unit}, {first}, is after the last, {last}.")
    if feed.fetch and any(islice(period.between(start, min(end, period.now())), MAX_FETCHED, None)):
        raise UsageError(
            f"{feed.name} would fetch over {MAX_FETCHED:,} {period.plural} from {start}, which is the limit."
        )
    return start, end


def _overview(
    feed: Feed, statuses: Sequence[PartitionStatus], stored: Sequence[str], span: tuple[str, str] | None
) -> str:
    period, names = feed.period, {status.partition for status in statuses}
    dated = sorted(filter(period.has, names))
    every = list(islice(_periods(feed, span or (dated and (dated[0], dated[-1]))), 100 * MAX_FETCHED))
    counts: dict[str, int] = {
        **Counter(str(status.state) for status in statuses),
        "with no data": len(set(every) - names) if span else 0,
    }
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count > 0)
    total = counted(len(every), period.plural) if span else counted(len(statuses), "partitions")
    absent = sorted(name for name in set(every) - names - set(stored) if name <= period.last_ended())
    gaps = f" No data came for {in_ranges(period, absent)}." if absent else ""
    return (f"{total}: {parts}." if parts else f"{total}.") + gaps


def _periods(feed: Feed, span: Sequence[str]) -> Iterator[str]:
    return feed.period.between(*span) if span else iter(())
