"""A run's life: decide what to do, claim a work folder, and end well or badly.

One process calls the steps in turn, or Airflow gives each a task.
"""

from __future__ import annotations

import errno
import logging
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from tailrace.core.workspace import fetching
from tailrace.core.workspace.expecting import stop_expecting
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Change
from tailrace.core.workspace.manifest import Recipe, missing_outputs
from tailrace.core.workspace.publishing import Dataset, PartitionVersions
from tailrace.core.workspace.recipes import InputScan, Request, has_inputs_among, why_stale
from tailrace.core.workspace.runs import (
    RunRecord,
    RunState,
    StageProgress,
    beating,
    may_continue,
    read_progress,
    record_path,
    save_record,
)
from tailrace.core.workspace.sources import FeedSource, Listing
from tailrace.core.workspace.stages import StageRunner
from tailrace.core.workspace.work import Work, WorkLost, dead_work
from tailrace.sdk.contract import InputChanged
from tailrace.sdk.direct import refuse_lfs_pointers
from tailrace.sdk.errors import InputError, TailraceError, TransientError, explain
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.stored import Damaged

log = logging.getLogger(__name__)


def new_record(feed: str, partition: str, token: str | None = None, **fields: Any) -> RunRecord:
    run_id = f"{feed}-{token or secrets.token_hex(6)}"
    return RunRecord(id=run_id, pipeline=feed, partition=partition, work=run_id, **fields)


class Run:
    def __init__(self, workspace: Workspace, record: RunRecord, meter: Meter | None = None) -> None:
        self.workspace, self.record = workspace, record
        self.versions = PartitionVersions(workspace.published, record.pipeline, record.partition)
        self.meter = meter or Meter()
        # A run of a feed that cannot be used is recorded too, to say so.
        if not record.stages and (feed := workspace.feeds.get(record.pipeline)):
            record.stages = [
                StageProgress(name=stage.name, if_empty=stage.if_empty) for stage in feed.pipeline.stages
            ]

    @property
    def feed(self) -> Feed:
        return self.workspace.feed(self.record.pipeline)

    @property
    def work(self) -> Work:
        return Work(self.workspace, self.record.work)

    @cached_property
    def stages(self) -> StageRunner:
        recipe = self.work.recipe()
        if recipe is None or not self._owns_work():
            raise WorkLost(self.work.folder)
        if recipe.logic_version != self.feed.pipeline.logic_version:
            raise InputChanged(f"the pipeline {recipe.pipeline}")
        return StageRunner(self.workspace, self.feed, self.record, recipe, self.meter)

    @property
    def request(self) -> Request:
        """What the run was asked to do."""
        saved = dict(self.record.request)
        with suppress(Damaged):  # Release 1.0 kept this only in the work folder.
            if not saved and (old := Recipe.read(self.work.folder / "recipe.json")):
                saved = {"input": old.source_set_by_hand and old.source, "options": old.options_set_by_hand}
        source = saved.pop("input", None)
        return Request(self.record.partition, self.workspace.resolve(source) if source else None, **saved)

    def set_state(self, state: RunState, message: str = "") -> None:
        self.record.state, self.record.message = state, message
        self.record.ended = time.time() if self.record.is_over else None
        save_record(self.workspace, self.record)
        if message and state not in ("failed", "held"):
            log.info("%s %s: %s", self.record.pipeline, self.record.partition, message)

    def current(self) -> Dataset | None:
        try:
            return self.versions.current()
        except Damaged as error:
            log.warning("%s It will be replaced.", error)
            return None

    def _held(self) -> Dataset | None:
        with suppress(Damaged):
            return self.versions.held()
        return None

    def latest(self) -> Dataset | None:
        """The version whose input and options were chosen last."""
        return self._held() or self.current()

    def find_input(self, request: Request, *, may_fetch: bool = True) -> tuple[Request, Listing]:
        """Choose the files to read, and fetch them if that is due.

        If the partition was last made from an input named by hand, that input is read again, unless a person
        asks for the run and the feed has files of its own.
        """
        latest = dataset.manifest if (dataset := self.latest()) else None
        by_hand = self.workspace.resolve(latest.source) if latest and latest.source_set_by_hand else None
        source = request.input or (by_hand if request.is_automatic else None)
        if source is None:
            listing = FeedSource(self.workspace, self.feed).listing(request.partition)
            # A published day whose folder has been archived is not fetched again unless someone asks.
            is_wanted = listing.files or not latest or (request.force and not by_hand)
            may_fetch = may_fetch and bool(self.feed.fetch)
            if may_fetch and (
                request.refetch
                or (is_wanted and fetching.is_due(self.workspace, self.feed, request.partition))
            ):
                self._fetch()
                listing = FeedSource(self.workspace, self.feed).listing(request.partition)
            source = None if listing.data else by_hand
        return replace(request, input=source, refetch=False), Listing(source) if source else listing

    def require_input(self, request: Request) -> tuple[Request, Listing]:
        """For a person who waits at a terminal: refuse at once if the files are not all there."""
        request, listing = self.find_input(request, may_fetch=False)
        if not listing.data and request.input:
            raise InputError(listing, "no data here: no such file, or a folder with no files.")
        if not listing.has_arrived:
            raise FeedSource(self.workspace, self.feed).no_data(request.partition)
        if not request.force and (reason := listing.incomplete(self.workspace.settings)):
            raise InputError(listing, f"{reason}. Wait for it, or run with --force.")
        return request, listing

    def _fetch(self) -> None:
        self.set_state("running")
        with beating(self.workspace, self.record, "prepare", 0, self.meter):
            fetching.fetch(self.workspace, self.feed, self.record.partition)

    def prepare(self, request: Request) -> bool:
        """Decide what to do, and return whether the stages must run.

        If not, the run is over, or it is left to check a held version again when it publishes.
        """
        self.record.rechecks, self.record.starts_afresh = None, False
        self.set_state("running")
        stop_expecting(self.workspace, self.feed.name, [request.partition])
        request, listing = self.find_input(request)
        self._note_request(request, listing)
        current, held = self.current(), self._held()
        whole = current if current and not missing_outputs(current.folder, current.manifest) else None
        is_routine = request.is_automatic and not (request.force or held)
        if whole and whole.manifest.source_set_by_hand and is_routine:
            self._leave(
                whole, f"it was made from {whole.manifest.source}, named by hand, and is left as it is."
            )
            return False
        with beating(self.workspace, self.record, "prepare", 0, self.meter):
            recipe = self._recipe(request, listing, held or current)
        if recipe is None:
            self.end("skipped", f"no data in {listing}.")
            return False
        return self._decide(request, recipe, whole, held)

    def _recipe(self, request: Request, listing: Listing, previous: Dataset | None) -> Recipe | None:
        if not listing.has_arrived:
            if request.input:
                raise InputError(listing.source, "no such file, or a folder with no files.")
            return None
        scan = InputScan(self.workspace, self.feed, listing, request, previous.manifest if previous else None)
        recipe = scan.recipe()
        self.record.input_bytes = sum(entry.size for entry in recipe.inputs)
        self.record.option_sources = recipe.option_sources
        self.record.options = {name: recipe.options[name] for name in recipe.option_sources}
        return recipe

    def _note_request(self, request: Request, listing: Listing) -> None:
        source = self.workspace.portable(request.input) if request.input else None
        saved = {**vars(request), "input": source, "options": dict(request.options)}
        self.record.request = {key: value for key, value in saved.items() if key != "partition"}
        self.record.feed_digest = self.feed.digest()
        self.record.source, self.record.listing = self.workspace.portable(listing.source), listing.token()

    def _decide(
        self, request: Request, recipe: Recipe, current: Dataset | None, held: Dataset | None
    ) -> bool:
        """`current` is None also if it is damaged."""
        rollback = None if request.force else self._rollback_against(request, recipe)
        if not request.force:
            is_whole = held and not missing_outputs(held.folder, held.manifest)
            if held and is_whole and not rollback and self._is_up_to_date(held, recipe):
                self.record.rechecks = held.manifest.version
                self.set_state(
                    "running", "a version of these inputs is held, so only its checks are made again."
                )
                return False
            if current and self._is_up_to_date(current, recipe):
                if held:  # The files or options that led to it have been taken back.
                    self.versions.edit_ledger(lambda ledger: setattr(ledger, "held", None))
                self._leave(
                    current, "already published from the same inputs and options; nothing recomputed."
                )
                return False
        if rollback:
            message = (
                f"{rollback.by} rolled back the version of these inputs. Force the run to publish them again."
            )
            if current:
                self._leave(current, message)
                return False
            if (damaged := self.current()) is None or damaged.manifest.fingerprint != recipe.fingerprint:
                raise TailraceError(f"{self.feed.name} {recipe.partition} is damaged, and {message}")
        if current and (reason := why_stale(self.workspace, self.feed, current, recipe)):
            log.info("The published dataset is stale: %s.", reason)
        self._claim_work(recipe, resume_others=not request.force)
        refuse_lfs_pointers(self.stages.inputs)
        self.set_state("running")
        return True

    def _rollback_against(self, request: Request, recipe: Recipe) -> Change | None:
        rollback = self.versions.ledger().rollback_in_force(self.versions.current_version())
        # A person who sets other options for the same inputs is mending the day, not repeating it.
        sets_options = not request.is_automatic and (request.options or request.reset_options)
        refused = rollback.refused_inputs if rollback else []
        is_refused = recipe.fingerprint in refused if sets_options else has_inputs_among(recipe, refused)
        return rollback if is_refused else None

    def _is_up_to_date(self, dataset: Dataset, new: Recipe) -> bool:
        """A dataset is also made again to forget a choice made by hand, since later runs go by its
        manifest.
        """
        old = dataset.manifest
        drops_an_option = bool(old.options_set_by_hand.keys() - new.options_set_by_hand.keys())
        drops_its_input = old.source_set_by_hand and not new.source_set_by_hand
        return not (drops_an_option or drops_its_input or why_stale(self.workspace, self.feed, dataset, new))

    def _leave(self, current: Dataset, message: str) -> None:
        self.record.version = current.manifest.version
        self.end("unchanged", message)

    def _claim_work(self, recipe: Recipe, *, resume_others: bool) -> None:
        """Go on with this run's own work, or a dead run's, if it was for the same recipe.

        Else start afresh.
        """

        def fits(work: Work) -> bool:
            old = work.recipe()
            same_split = old and old.options.get("shards") == recipe.options.get("shards")
            return bool(old and same_split and old.fingerprint == recipe.fingerprint)

        is_resumed = self._owns_work() and fits(self.work)
        if not is_resumed:
            if self._owns_work():
                self.work.clear()
            resumed = None
            for work in dead_work(self.workspace, self.record.pipeline, self.record.partition):
                owner = work.owner()
                if not may_continue(self.workspace, owner) and work.take_over(owner, self.record.id):
                    if resume_others and not resumed and fits(work):
                        log.info("Resuming the finished shards of run %s.", owner)
                        resumed = work.name
                    else:
                        work.remove()
            self.record.work, is_resumed = resumed or self.record.id, bool(resumed)
        if not self._owns_work():  # This run failed and was cleared, and another had resumed it meanwhile.
            raise TransientError(
                f"{self.work.folder}: a later run is working here. Try again when it has ended."
            )
        self.work.save_recipe(recipe)
        self.stages = StageRunner(self.workspace, self.feed, self.record, recipe, self.meter)
        if is_resumed:
            self.work.discard_damaged(self.stages.names)

    def _owns_work(self) -> bool:
        return self.work.owner() == self.record.id

    def scan_again(self, recipe: Recipe) -> InputScan:
        """The partition's files and options as they are now."""
        by_hand = self.workspace.resolve(recipe.source) if recipe.source_set_by_hand else None
        listing = (
            Listing(by_hand) if by_hand else FeedSource(self.workspace, self.feed).listing(recipe.partition)
        )
        return InputScan(self.workspace, self.feed, listing, Request(recipe.partition, by_hand), recipe)

    def check_inputs(self) -> None:
        """Raise if an input has changed, gone or arrived since the run was prepared."""
        recipe = self.stages.recipe
        recorded = {
            str(f.path): f for files in (self.stages.inputs, *self.stages.side_inputs.values()) for f in files
        }
        try:
            now = self.scan_again(recipe)
        except InputError:
            for file in recorded.values():
                file.check_unchanged()
            raise
        found = {str(f.path): f for files in (now.inputs, *now.side_inputs.values()) for f in files}
        for path, file in recorded.items():
            if path not in found or (found[path].size, found[path].stamp) != (file.size, file.stamp):
                file.check_unchanged()
        for path in sorted(found.keys() - recorded.keys()):
            raise InputChanged(path, "arrived")

    def is_out_of_date(self) -> bool:
        """Whether the run's work is lost or damaged, or is no longer for today's files and options."""
        try:
            self.check_inputs()
            recipe = self.stages.recipe
            return self.scan_again(recipe).recipe().fingerprint != recipe.fingerprint or self.work.is_damaged(
                self.stages.names
            )
        except TailraceError:
            return True

    def end(self, state: RunState, message: str) -> None:
        """Record an orderly end, and tidy up after this run and the dead ones before it."""
        self.set_state(state, message)
        try:
            for work in dead_work(self.workspace, self.record.pipeline, self.record.partition):
                if state != "skipped" or work.name == self.record.id:
                    work.remove()
            keep, may_publish = self.workspace.settings.keep_versions, partial(may_continue, self.workspace)
            for version in self.versions.expired(keep, may_publish):
                self.versions.remove(version)
        except Exception as error:  # The dataset stands, and the next run or `tailrace clean` does the rest.
            log.warning("Could not tidy up: %s", error)

    def fail(self, error: BaseException | str) -> None:
        """Record a failure, as far as the storage still allows."""
        if self.record.is_over:
            return
        with suppress(Exception):
            self.record.stages = read_progress(self.workspace, self.record)
            if self._owns_work() and (isinstance(error, InputChanged) or not self.work.recipe()):
                self.work.remove()  # There is nothing to resume.
        message = error if isinstance(error, str) else explain(error) or repr(error)
        with suppress(Exception):
            try:
                self.set_state("failed", message)
            except OSError as fault:
                if fault.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                # Make room for the record. If there is still none, no record is better than "running".
                if self._owns_work():
                    self.work.remove()
                record_path(self.workspace, self.record.id).unlink(missing_ok=True)
                self.set_state("failed", message)
