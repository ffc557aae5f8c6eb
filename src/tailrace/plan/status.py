"""The state of each partition, as people see it: a view of what `decide` says of an automatic run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import warnings_of
from tailrace.plan.decide import Cause, Decision, decide, needs_a_run
from tailrace.plan.listing import Listing
from tailrace.plan.observe import Observation, Survey
from tailrace.plan.recipes import Request
from tailrace.plan.sources import DatasetSource
from tailrace.sdk.errors import TailraceError, UsageError
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.store.direct_reads import RunHead, read_partitions, read_runs
from tailrace.store.ledger import Review
from tailrace.store.manifest import Manifest
from tailrace.store.run_records import RunRecord
from tailrace.store.stored_feed import StoredFeed

State = Literal["published", "stale", "missing", "failed", "running", "held", "damaged"]

#: With these causes, a current version is as it should be.
_IN_ORDER = (
    Cause.UP_TO_DATE,
    Cause.HELD_WITHDRAWN,
    Cause.CHECKS_DUE,
    Cause.NO_DATA,
    Cause.ROLLED_BACK,
    Cause.REJECTED,
)
_NOT_GREEN: tuple[State, ...] = ("failed", "held", "stale", "damaged")


@dataclass(frozen=True)
class PartitionStatus:
    feed: str
    partition: str
    state: State
    detail: str
    decision: Decision
    failure: str | None = None  #: Why its last run failed, if nothing has changed since.
    version: str | None = None  #: The current one, which a partition in any state may have.
    manifest: Manifest | None = None
    run: RunRecord | None = None  #: The run that is going on, or else the latest if it has failed.
    last_started: float | None = None  #: Of any run.
    review: Review = field(default_factory=Review)  #: Of the current version.
    warnings: Sequence[str] = ()  #: Of the current version.
    held: str | None = None
    listing: Listing | None = field(default=None, compare=False)  #: Of its input.

    @property
    def token(self) -> str | None:
        return self.listing.token() if self.listing else None

    @property
    def needs_a_run(self) -> bool:
        """Whether a backfill would run it. That leaves what a person corrected, refused or must approve."""
        is_repeated = self.failure is not None and self.decision.cause is not Cause.REMOVED
        return self.state != "running" and (is_repeated or needs_a_run(self.decision))

    def as_dict(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "pipeline": self.feed,
            "feed": self.feed,
            "partition": self.partition,
            "state": self.state,
            "detail": self.detail,
            "version": self.version,
            "published_at": manifest.published_at if manifest else None,
            "figures": manifest.figures if manifest else {},
            "warnings": list(self.warnings),
        }


def partition_states(
    workspace: Workspace,
    name: str,
    span: tuple[date | str, date | str] | None = None,
    *,
    undated: bool = False,
) -> list[PartitionStatus]:
    """A feed's partitions that have data, a dataset or a run, by name.

    Or only the `undated` ones, or those that overlap `span`, in which a feed that fetches misses the others.
    """
    feed = workspace.feed(name)
    period = feed.period
    if undated:
        return FeedStatus(workspace, feed, lambda partition: not period.has(partition)).all()
    if span is None:
        return FeedStatus(workspace, feed).all()
    first, last = period.covering(*span)
    unfetched = period.between(first, min(last, period.last_ended())) if feed.fetch else ()
    return FeedStatus(workspace, feed, lambda name: first <= name <= last and period.has(name)).all(unfetched)


def partition_status(workspace: Workspace, feed: Feed, partition: str) -> PartitionStatus | None:
    is_unfetched = feed.fetch and feed.period.has(partition) and partition <= feed.period.last_ended()
    found = FeedStatus(workspace, feed, partition.__eq__).all([partition] if is_unfetched else [])
    return found[0] if found else None


class FeedStatus:
    """Works out the states of a feed's chosen partitions. It reads everything once, so do not keep it."""

    def __init__(
        self,
        workspace: Workspace,
        feed: Feed,
        is_chosen: Callable[[str], bool] = bool,
        stored: StoredFeed | None = None,
    ) -> None:
        """`stored` has what the caller has read already, so that the states are those of the same moment."""
        self._workspace, self._feed, self._is_chosen = workspace, feed, is_chosen
        stored = stored or StoredFeed(workspace, feed.name, feed.period, repairs=True)
        self.survey = Survey(workspace, feed, stored, is_repeated=True)
        runs: Sequence[RunRecord | RunHead]
        # Runs before datasets, so that one that publishes in between is not taken for missing.
        if isinstance(workspace.state, Path) and isinstance(workspace.published, Path):
            runs = read_runs(workspace, feed.name, is_chosen)
            self._stored = read_partitions(stored, is_chosen)
        else:
            from tailrace.store.catalog import Catalog

            catalog = Catalog(workspace)
            runs = catalog.runs(feed.name, is_chosen=is_chosen)
            stored.preload(indexed := catalog.partitions(feed.name, is_chosen))
            self._stored = list(indexed)
        self._runs: dict[str, list[RunRecord | RunHead]] = defaultdict(list)
        for run in runs:
            if run.state != "skipped" and run.partition:
                self._runs[run.partition].append(run)

    @cached_property
    def names(self) -> list[str]:
        names = {*self._stored, *self._runs}
        with suppress(PermissionError):  # Someone may read the datasets who may not read their input.
            names |= set(self.survey.source.partitions())
        return sorted(filter(self._is_chosen, names))

    def all(self, also: Iterable[str] = ()) -> list[PartitionStatus]:
        is_local = isinstance(self._workspace.published, Path) and isinstance(self.survey.source.root, Path)
        found = map_ordered(self.of, sorted({*self.names, *also}), threads=1 if is_local else 8)
        return self._behind_their_sources([status for status in found if status])

    def of(self, partition: str, request: Request | None = None) -> PartitionStatus | None:
        """None if there is nothing to show. With a `request`, the decision is the one for that."""
        try:
            request = request or Request(partition, is_automatic=True)
        except UsageError as error:
            return PartitionStatus(
                self._feed.name, partition, "missing", str(error), Decision(Cause.UNREADABLE, "")
            )
        seen = self.survey.observe(request)
        decision, runs = decide(seen.state, request), self._runs.get(partition, [])
        records = [run for run in runs if isinstance(run, RunRecord)]
        failed = records[0] if records and runs[0].state == "failed" else None
        run = next((record for record in records if not record.is_over), failed)
        failure = run.message if run and self._failure_stands(run, seen) else None
        state, detail = (
            ("running", run.message) if run and not run.is_over else _describe(seen, decision, failure)
        )
        if state is None:
            return None
        ledger, manifest = seen.ledger, seen.current.manifest if seen.current else None
        current, held, review, warnings = ledger.current, ledger.held, None, []
        if version := ledger.versions.get(current or ""):
            review = seen.checker.as_of_now(version) if seen.checker and not held else version.review
            warnings = warnings_of(version, manifest, review)
        return PartitionStatus(
            feed=self._feed.name,
            partition=partition,
            state=state,
            detail=detail,
            decision=decision,
            failure=failure,
            version=current,
            manifest=manifest,
            run=run,
            last_started=runs[0].started if runs else None,
            review=review or Review(),
            warnings=warnings,
            held=held,
            listing=seen.found.listing if seen.found else None,
        )

    def _failure_stands(self, run: RunRecord, seen: Observation) -> bool:
        """A failure is history once the files or the feed have changed, or the ledger has."""
        if run.state != "failed" or run.feed_digest not in (None, self._feed.digest()):
            return False
        if any(change.seconds >= run.started for change in seen.ledger.changes[-1:]):
            return False
        if not run.source or run.listing is None:
            return True
        try:
            if run.request and not run.request.get("input"):
                return run.listing == self.survey.source.listing(run.partition).token()
            return run.listing == Listing(self._workspace.resolve(run.source)).token()
        except (TailraceError, OSError):
            return True

    def _behind_their_sources(self, statuses: list[PartitionStatus]) -> list[PartitionStatus]:
        """A partition is not green while one that it reads is not."""
        source = self.survey.source
        if not isinstance(source, DatasetSource):
            return statuses
        members = {s.partition: source.members(s.partition) for s in statuses if s.state == "published"}
        wanted = {member for its_members in members.values() for member in its_members}
        states = {
            (name, status.partition): status.state
            for name in self._feed.after
            if wanted and (feed := self._workspace.feeds.get(name))
            for status in FeedStatus(self._workspace, feed, lambda p, name=name: (name, p) in wanted).all()  # type: ignore[misc]
        }

        def checked(status: PartitionStatus) -> PartitionStatus:
            for name, partition in members.get(status.partition, ()):
                if (state := states.get((name, partition))) in _NOT_GREEN:
                    return replace(status, state="stale", detail=f"its source {name} {partition} is {state}")
            return status

        return list(map(checked, statuses))


def _describe(seen: Observation, decision: Decision, failure: str | None) -> tuple[State | None, str]:
    current, held, cause, ledger = seen.state.current, seen.state.held, decision.cause, seen.ledger
    damage = current.damage if current else None
    if failure:
        return ("damaged", f"{damage}; {failure}") if damage else ("failed", failure)
    if cause is Cause.HELD or (cause is Cause.LOGIC_CHANGED and held and held.has_old_logic):
        return "held", decision.detail + (f" Its current version is damaged: {damage}" if damage else "")
    if damage:
        return "damaged", decision.detail if cause is Cause.DAMAGED else damage
    if (name := ledger.current) is None:
        return None if cause in (Cause.NO_DATA, Cause.REMOVED) else "missing", decision.detail
    if cause not in _IN_ORDER:
        return "stale", decision.detail
    version = ledger.versions[name]
    notes = [counted(version.figures["rows_out"], version.unit)]
    last = next((change for change in reversed(ledger.changes) if change.version == name), None)
    notes += [f"rolled back by {last.by}"] if last and last.action == "rolled back" else []
    notes += [f"its newer files were rejected by {seen.state.rejected_by}"] if cause is Cause.REJECTED else []
    notes += [decision.detail] if cause is Cause.CHECKS_DUE else []
    return "published", ", ".join(notes)
