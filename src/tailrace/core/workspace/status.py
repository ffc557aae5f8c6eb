"""The state of each partition, from listings, the catalog and run records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.checks import review_of, warnings_of
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Ledger, Review
from tailrace.core.workspace.manifest import Manifest, Recipe, missing_outputs
from tailrace.core.workspace.publishing import Dataset, PartitionVersions, list_current
from tailrace.core.workspace.recipes import InputScan, Request, has_inputs_among, why_stale
from tailrace.core.workspace.runs import RunRecord
from tailrace.core.workspace.sources import FeedSource, Listing
from tailrace.sdk.errors import TailraceError, TransientError, explain, one_line
from tailrace.sdk.partitions import choose_partitions
from tailrace.sdk.storage.stored import Damaged
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered

State = Literal["published", "stale", "missing", "failed", "running", "held", "damaged"]


@dataclass(frozen=True)
class PartitionStatus:
    pipeline: str  #: The feed's name.
    partition: str
    state: State
    detail: str
    #: Whether a backfill would change anything. It leaves what a person corrected, rolled back or
    #: must approve.
    needs_a_run: bool = False
    manifest: Manifest | None = None  #: The current dataset's, which a partition in any state may have.
    run: RunRecord | None = None  #: The run that is going on, or else the latest.
    review: Review = field(default_factory=Review)  #: Of the current dataset.
    warnings: Sequence[str] = ()  #: Of the current dataset.
    held: str | None = None  #: The version that a check holds back.

    def as_dict(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "pipeline": self.pipeline,
            "feed": self.pipeline,
            "partition": self.partition,
            "state": self.state,
            "detail": self.detail,
            "version": manifest.version if manifest else None,
            "published_at": manifest.published_at if manifest else None,
            "figures": manifest.figures if manifest else {},
            "warnings": list(self.warnings),
        }


def partition_states(
    workspace: Workspace, name: str, days: tuple[date, date] | None = None, *, undated: bool = False
) -> list[PartitionStatus]:
    """A feed's partitions that have data, a dataset or a run, by name.

    Or only `days`, or the `undated` ones.
    """
    feed, catalog = workspace.feed(name), Catalog(workspace)
    between = (days[0].isoformat(), days[1].isoformat()) if days else None
    runs: dict[str, list[RunRecord]] = defaultdict(list)
    # Runs before datasets, so that one that publishes in between is not taken for missing.
    for run in catalog.runs(name, between=between, undated=undated):
        if run.state != "skipped" and run.partition:
            runs[run.partition].append(run)
    is_chosen = choose_partitions(between, undated)
    stamps = list_current(workspace.published / name, is_chosen)
    manifests = catalog.datasets(name, between, undated=undated, stamps=stamps)
    ledgers = catalog.ledgers(name, between, undated=undated)
    source = FeedSource(workspace, feed)
    held = {partition for partition, ledger in ledgers.items() if ledger.held}
    names = sorted(filter(is_chosen, {*source.partitions(), *stamps, *held, *runs}))

    def status_of(partition: str) -> PartitionStatus | None:
        manifest, ledger = manifests.get(partition), ledgers.get(partition) or Ledger()
        judge = _Judge(workspace, feed, catalog, source, partition, manifest, ledger, runs.get(partition, []))
        return judge.status(is_linked=partition in stamps)

    is_local = isinstance(workspace.published, Path) and isinstance(source.root, Path)
    return [status for status in map_ordered(status_of, names, threads=1 if is_local else 8) if status]


@dataclass
class _Judge:
    """Works out the state of one partition."""

    workspace: Workspace
    feed: Feed
    catalog: Catalog
    source: FeedSource
    partition: str
    manifest: Manifest | None
    ledger: Ledger
    runs: Sequence[RunRecord]

    def __post_init__(self) -> None:
        self.versions = PartitionVersions(self.workspace.published, self.feed.name, self.partition)
        self.run = next((run for run in self.runs if not run.is_over), self.runs[0] if self.runs else None)
        self.version = self.manifest.version if self.manifest else None
        self.held = self.ledger.held_version(self.version)

    def status(self, is_linked: bool) -> PartitionStatus | None:
        if self.run and not self.run.is_over:
            return self._as("running", self.run.message)
        damage = None
        try:
            damage = self._damage(is_linked)
            return self._from_files(damage)
        except TransientError:
            raise
        except (
            TailraceError,
            OSError,
        ) as error:  # Such as a looping link, which concerns this partition alone.
            has_failed = self.run and self.run.state == "failed"
            state: State = (
                "damaged" if damage else "failed" if has_failed else "stale" if self.manifest else "missing"
            )
            return self._as(
                state,
                damage or str(explain(error)),
                needs_a_run=not (self.manifest and self.manifest.source_set_by_hand),
            )

    def _from_files(self, damage: str | None) -> PartitionStatus | None:
        held = self.versions.open(self.held) if self.held else None
        latest = held.manifest if held else self.manifest
        by_hand = self.workspace.resolve(latest.source) if latest and latest.source_set_by_hand else None
        listing = Listing(by_hand) if by_hand else self.source.listing(self.partition)
        if self.run and self._failure_stands(self.run):
            detail = f"{damage}; {self.run.message}" if damage else self.run.message
            return self._as("damaged" if damage else "failed", detail, needs_a_run=True)
        if latest is None and not damage:
            return (
                self._as("missing", "data has landed, but is not published", True)
                if listing.has_arrived
                else None
            )
        recipe = None
        if listing.has_arrived and latest:
            scan = InputScan(self.workspace, self.feed, listing, Request(self.partition, by_hand), latest)
            recipe = scan.recipe(self.catalog)
        rollback = self.ledger.rollback_in_force(self.version)
        is_refused = bool(rollback and recipe and has_inputs_among(recipe, rollback.refused_inputs))
        if held and not (recipe and why_stale(self.workspace, self.feed, held, recipe)):
            review = self.ledger.reviews.get(held.manifest.version) or Review()
            have_changed = recipe is not None and not is_refused and review.checks != list(self.feed.checks)
            return self._as(
                "held",
                " ".join(review.failures) + " The checks have changed since." * have_changed,
                have_changed,
            )
        if damage:
            return self._as(
                "damaged", damage, bool(listing.data) and not (is_refused and self._why_stale(recipe))
            )
        if self.manifest is None:
            return self._as("missing", "its files or options have changed since a version was held", True)
        reason = self._why_stale(recipe)
        if reason and not is_refused:
            advice = f"; run it again with the input {one_line(latest.source)}" if by_hand and latest else ""
            return self._as("stale", reason + advice, needs_a_run=not by_hand)
        note = f", rolled back by {rollback.by}" if rollback and rollback.version == self.version else ""
        return self._as("published", counted(self.manifest.rows_out, self.manifest.unit) + note)

    def _why_stale(self, recipe: Recipe | None) -> str | None:
        if not (recipe and self.manifest):
            return None
        return why_stale(self.workspace, self.feed, self._dataset(self.manifest), recipe)

    def _dataset(self, manifest: Manifest) -> Dataset:
        is_local = isinstance(self.versions.path, Path)  # A copied workspace may have a folder for the link.
        return Dataset(self.versions.path if is_local else self.versions.folder(manifest.version), manifest)

    def _damage(self, is_linked: bool) -> str | None:
        if self.manifest is None:
            try:
                # A real folder in the dataset's place may be someone else's, and a run says so.
                is_ours = is_linked and self.versions.current_version() is not None
                return "its manifest is gone" if is_ours and self.versions.current() is None else None
            except Damaged as error:
                return str(error)
        faults = missing_outputs(self._dataset(self.manifest).folder, self.manifest)
        return faults[0] + (f", and {len(faults) - 1:,} more" if faults[1:] else "") if faults else None

    def _failure_stands(self, run: RunRecord) -> bool:
        """A failure is history once the files or the feed have changed, or a version was made
        current since.
        """
        if run.state != "failed" or (self.manifest and self.manifest.published_since(run.started)):
            return False
        if any(
            datetime.fromisoformat(c.at).timestamp() >= run.started
            for c in self.ledger.history(self.version)[:1]
        ):
            return False
        if run.feed_digest not in (None, self.feed.digest()):
            return False
        if not run.source or run.listing is None:
            return True
        reads_the_feed = run.request and not run.request.get("input")
        listing = (
            self.source.listing(self.partition)
            if reads_the_feed
            else Listing(self.workspace.resolve(run.source))
        )
        return run.listing == listing.token()

    def _as(self, state: State, detail: str, needs_a_run: bool = False) -> PartitionStatus:
        manifest = self.manifest
        return PartitionStatus(
            self.feed.name,
            self.partition,
            state,
            detail,
            needs_a_run,
            manifest,
            self.run,
            review_of(self.feed, manifest, self.ledger) if manifest else Review(),
            warnings_of(self.feed, manifest, self.ledger) if manifest else (),
            self.held,
        )
