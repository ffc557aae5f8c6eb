"""Look at a partition's ledger, versions and input, and put what `decide` needs into plain values."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from tailrace import __version__
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import Checker
from tailrace.plan.decide import Cause, PartitionState, Rollback, Staleness, VersionState
from tailrace.plan.listing import Listing
from tailrace.plan.recipes import InputScan, Request, changed_options, new_catalog
from tailrace.plan.sources import source_of
from tailrace.sdk.errors import TailraceError, TransientError, explain, one_line
from tailrace.sdk.storage.stored import Damaged
from tailrace.sdk.summary import listed
from tailrace.store.fetch_marks import FETCHED_FILE, FETCHING_FILE, FetchMark
from tailrace.store.ledger import Ledger, Version
from tailrace.store.manifest import Dataset, Manifest, Recipe, missing_outputs
from tailrace.store.stored_feed import StoredFeed


@dataclass(frozen=True)
class FoundInput:
    request: Request  #: Its `input` is set if the partition's manual input is to be read again.
    listing: Listing
    is_fetch_due: bool = False


@dataclass(frozen=True)
class Observation:
    """A partition's state, with what was looked at to learn it."""

    state: PartitionState
    ledger: Ledger
    current: Dataset | None
    held: Dataset | None
    found: FoundInput | None = None
    scan: InputScan | None = None
    recipe: Recipe | None = None  #: Made only if there is something to compare it with.
    checker: Checker | None = None
    error: Exception | None = None  #: What kept the input or the options from being read.


class Survey:
    """One feed at one moment. It reads everything once, so do not keep it."""

    def __init__(
        self, workspace: Workspace, feed: Feed, stored: StoredFeed | None = None, *, is_repeated: bool = False
    ) -> None:
        """A survey that `is_repeated`, as a status is, keeps every checksum that it makes in the catalog."""
        self.workspace, self.feed = workspace, feed
        self._open_catalog = cache(lambda: new_catalog(workspace)) if is_repeated else None
        self.stored = stored or StoredFeed(workspace, feed.name, feed.period)
        self.source = source_of(workspace, feed)

    def find_input(self, request: Request) -> FoundInput:
        """Choose the files to read.

        If the partition was last made from a manual input, that is read again, unless a person asks for the
        run and the feed has files of its own.
        """
        ledger = self.stored.ledger(request.partition)
        latest = ledger.latest
        manual = self.workspace.resolve(latest.manual_input) if latest and latest.manual_input else None
        if source := request.input or (manual if request.is_automatic else None):
            return FoundInput(replace(request, input=source), Listing(source))
        listing = self.source.listing(request.partition)
        # A published partition whose folder has been archived is not fetched again unless someone asks.
        is_wanted = listing.files or not latest or (request.force and not manual)
        may_fetch = self.feed.fetch and (not ledger.removal or request.is_insistent)
        if may_fetch and (request.refetch or (is_wanted and self._lacks_a_fetch(request.partition, listing))):
            return FoundInput(request, listing, is_fetch_due=True)
        if manual and not listing.has_arrived:
            return FoundInput(replace(request, input=manual), Listing(manual))
        return FoundInput(request, listing)

    def _lacks_a_fetch(self, partition: str, listing: Listing) -> bool:
        """Whether the folder was never filled, or not to the end, or before its period had ended."""
        if not listing.data or listing.has(FETCHING_FILE):
            return True
        try:
            mark = FetchMark.read(listing.source / FETCHED_FILE)
        except Damaged:
            return True
        period = self.feed.period
        if not (mark and mark.started and period.has(partition)):
            return False
        return datetime.fromisoformat(mark.started) < period.end(partition) and partition < period.now()

    def observe(self, request: Request, found: FoundInput | None = None) -> Observation:
        partition, ledger = request.partition, self.stored.ledger(request.partition)
        current_name, held_name, latest = ledger.current, ledger.held, ledger.latest
        current, current_damage = self._open(partition, current_name)
        held, held_damage = self._open(partition, held_name)
        scan = recipe = checker = error = None
        try:
            found = found or self.find_input(request)
            scan = InputScan(self.workspace, self.feed, found.listing, found.request, latest)
            checker = Checker(self.feed, self.stored, partition, scan.options)
            if _has_input(found, ledger) and (latest or ledger.pin or ledger.rejection):
                previous = held or current
                recipe = scan.recipe(previous.manifest if previous else None, self._open_catalog)
        except TransientError:
            raise
        except (TailraceError, OSError) as problem:  # Such as a looping link, in this partition alone.
            error = problem

        def state_of(name: str | None, dataset: Dataset | None, damage: str | None) -> VersionState | None:
            if name is None:
                return None
            version, manifest = ledger.versions[name], dataset.manifest if dataset else None
            has_new_choices = scan is not None and scan.choices_for(version) != version.manual_options
            return VersionState(
                staleness=self._staleness(version, manifest, recipe) if recipe else None,
                damage=damage,
                are_checks_due=has_new_choices or bool(checker and checker.is_due(version)),
                manual_input=version.manual_input and one_line(version.manual_input),
                failures=" ".join(version.review.failures),
                is_uncertain=version.is_uncertain,
            )

        listing, removal = found.listing if found else None, ledger.removal
        awaited = listing.missing_sources if listing and time.time() < listing.waits_until else ()
        is_rejected = recipe and ledger.rejection and recipe.fingerprint in ledger.rejection.refused
        next_recipe = recipe or (held.manifest if held else None)
        state = PartitionState(
            current=state_of(current_name, current, current_damage),
            held=state_of(held_name, held, held_damage),
            has_input=bool(found and _has_input(found, ledger)),
            is_fetch_due=bool(found and found.is_fetch_due),
            awaited_sources=listed(awaited) if awaited else None,
            input_error=explain(error) if error else None,
            rollback=rollback_against(ledger, next_recipe) if next_recipe else None,
            rejected_by=ledger.rejection.by if ledger.rejection and is_rejected else None,
            removal=f"it was {removal.action} by {removal.by} on {removal.at[:10]}." if removal else None,
        )
        return Observation(state, ledger, current, held, found, scan, recipe, checker, error)

    def _open(self, partition: str, version: str | None) -> tuple[Dataset | None, str | None]:
        """A version, and how it is damaged, as far as the sizes of its files show."""
        try:
            dataset = self.stored.open(partition, version) if version else None
        except Damaged as error:
            return None, str(error)
        if dataset is None:
            return None, version and "its manifest is gone"
        problems = missing_outputs(dataset.folder, dataset.manifest)
        more = f", and {len(problems) - 1:,} more" if problems[1:] else ""
        return dataset, problems[0] + more if problems else None

    def _staleness(self, version: Version, old: Manifest | None, new: Recipe) -> Staleness | None:
        if old and old.fingerprint != new.fingerprint:
            change = _changed_file(old, new) if version.input_digests != new.input_digests() else None
            if change := change or self._changed_surroundings(old, new):
                return Staleness(Cause.INPUT_CHANGED, change)
        if old and _has_other_logic(old, new):
            release = "" if old.tailrace_version == __version__ else f" since release {old.tailrace_version}"
            return Staleness(Cause.LOGIC_CHANGED, f"the pipeline's logic changed{release}")
        if old and old.format_version == 1:
            return Staleness(Cause.LOGIC_CHANGED, "release 1.0 made it, and the result would differ now")
        if old is None and version.fingerprint != new.fingerprint:
            return Staleness(Cause.INPUT_CHANGED, "its files or options have changed")
        if version.options == new.options and not (version.manual_options or version.manual_input):
            return None
        changed = changed_options(self.feed, version.options, new.options)
        # A side input is known by its content, wherever it lies.
        changed = [
            name for name in changed if not (old and name in old.side_inputs and name in new.side_inputs)
        ]
        changed += sorted(version.manual_options.keys() - new.options_set_by_hand.keys() - {*changed})
        if changed := [name for name in changed if name in new.options]:
            return Staleness(Cause.OPTIONS_CHANGED, f"options changed: {', '.join(changed)}")
        if version.manual_input and not new.source_set_by_hand:
            return Staleness(Cause.INPUT_CHANGED, "it was made from a manual input")
        return None

    def _changed_surroundings(self, old: Manifest, new: Recipe) -> str | None:
        if self.feed.gathers and (changed := [source for source in new.sources if source not in old.sources]):
            return f"{changed[0].feed} {changed[0].partition} has a new version"
        if old.missing_sources != new.missing_sources:
            return "the sources that it lacks have changed"
        unread = sorted({*old.not_recognised} ^ {*new.not_recognised})
        if unread and not _has_other_logic(old, new):
            change = "is gone" if unread[0] in old.not_recognised else "is new"
            return f"{one_line(unread[0])}, which is not read, {change}"
        return None


def _has_input(found: FoundInput, ledger: Ledger) -> bool:
    """What was made from partitions that have expired since stays as it is."""
    return found.listing.has_arrived and not (found.listing.has_expired_sources and ledger.current)


def _has_other_logic(old: Manifest, new: Recipe) -> bool:
    return (old.pipeline, old.logic_version) != (new.pipeline, new.logic_version)


def _changed_file(old: Manifest, new: Recipe) -> str | None:
    shared = old.side_inputs.keys() & new.side_inputs.keys()  # One that comes or goes is a change of options.
    before, after = (
        {
            (option, e.name): e.sha256
            for option in ["", *shared]
            for e in recipe.side_inputs.get(option, recipe.inputs)
        }
        for recipe in (old, new)
    )
    for key in sorted(before.keys() | after.keys()):
        # Other logic may recognise other files. That is no change of input, which would start a run.
        is_newly_read = key[1] in old.not_recognised
        if before.get(key) != after.get(key) and not (is_newly_read and _has_other_logic(old, new)):
            change = "is new" if key not in before else "changed" if key in after else "is gone"
            change = "was not read before, and can be now" if is_newly_read else change
            return f"{one_line(key[1])} {change}"
    return None


def rollback_against(ledger: Ledger, recipe: Recipe) -> Rollback | None:
    pin = ledger.pin
    return Rollback(pin.by, pin.covers_inputs_of(recipe), recipe.fingerprint in pin.refused) if pin else None
