"""One run of one partition: its record, its work folder, and how it ends. `advance` takes it forward."""

from __future__ import annotations

import errno
import logging
import secrets
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.listing import Listing
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import InputScan, Request
from tailrace.runner.stages import StageRunner
from tailrace.runner.work import Work, WorkLost, dead_work
from tailrace.sdk.contract import InputChanged
from tailrace.sdk.errors import InputError, TailraceError, TransientError, explain
from tailrace.sdk.meter import Meter
from tailrace.store.ledger import Version
from tailrace.store.manifest import Recipe
from tailrace.store.pending_runs import mark_run
from tailrace.store.removal import removable, remove_versions
from tailrace.store.run_records import (
    RunRecord,
    RunState,
    StageProgress,
    may_continue,
    read_progress,
    record_path,
    save_record,
)
from tailrace.store.versions import PartitionVersions

log = logging.getLogger(__name__)


def new_record(feed: str, partition: str, token: str | None = None, **fields: Any) -> RunRecord:
    run_id = f"{feed}-{token or secrets.token_hex(6)}"
    return RunRecord(id=run_id, pipeline=feed, partition=partition, work=run_id, **fields)


class Run:
    def __init__(self, workspace: Workspace, record: RunRecord, meter: Meter | None = None) -> None:
        self.workspace, self.record = workspace, record
        self.versions = PartitionVersions(workspace, record.pipeline, record.partition)
        self.meter = meter or Meter()
        # A run of a feed that cannot be used is recorded too, to say so.
        if not record.stages and (feed := workspace.feeds.get(record.pipeline)):
            record.stages = [
                StageProgress(name=stage.name, if_empty=stage.if_empty, weight=stage.weight)
                for stage in feed.pipeline.stages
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
        source = saved.pop("input", None)
        return Request(self.record.partition, self.workspace.resolve(source) if source else None, **saved)

    @request.setter
    def request(self, request: Request) -> None:
        source = self.workspace.portable(request.input) if request.input else None
        saved = {**vars(request), "input": source, "options": dict(request.options)}
        self.record.request = {key: value for key, value in saved.items() if key != "partition"}

    def survey(self) -> Survey:
        return Survey(self.workspace, self.feed)

    def set_state(self, state: RunState, message: str = "") -> None:
        self.record.state, self.record.message = state, message
        self.record.ended = time.time() if self.record.is_over else None
        save_record(self.workspace, self.record)
        if self.record.is_over:
            mark_run(self.workspace, self.record, "ended")
        if message and state not in ("failed", "held"):
            log.info("%s %s: %s", self.record.pipeline, self.record.partition, message)

    def claim_work(self, recipe: Recipe, *, resume_others: bool) -> None:
        """Go on with this run's own work, or a dead run's, if it was for the same recipe. Or start afresh."""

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

    def _scan_again(self, recipe: Recipe) -> InputScan:
        """The partition's files and options as they are now."""
        manual = self.workspace.resolve(recipe.source) if recipe.source_set_by_hand else None
        listing = Listing(manual) if manual else self.survey().source.listing(recipe.partition)
        own = Version(state="unfinished", manual_options=recipe.options_set_by_hand)
        return InputScan(self.workspace, self.feed, listing, Request(recipe.partition, manual), own)

    def check_inputs(self) -> None:
        """Raise if an input has changed, gone or arrived since the run decided to build."""
        stages = self.stages
        recorded = {str(f.path): f for files in (stages.inputs, *stages.side_inputs.values()) for f in files}
        try:
            now = self._scan_again(stages.recipe)
            found = {str(f.path): f for files in (now.inputs, *now.side_inputs.values()) for f in files}
        except InputError:
            for file in recorded.values():
                file.check_unchanged()
            raise
        for path, file in recorded.items():
            if path not in found or (found[path].size, found[path].stamp) != (file.size, file.stamp):
                file.check_unchanged()
        if arrived := sorted(found.keys() - recorded.keys()):
            raise InputChanged(arrived[0], "arrived")

    def is_out_of_date(self) -> bool:
        """Whether the run's work is lost or damaged, or is no longer for today's files and options."""
        try:
            self.check_inputs()
            recipe = self.stages.recipe
            is_same = self._scan_again(recipe).recipe(recipe).fingerprint == recipe.fingerprint
            return not is_same or self.work.is_damaged(self.stages.names)
        except TailraceError:
            return True

    def end(self, state: RunState, message: str) -> None:
        """Record an orderly end, and tidy up after this run and the dead ones before it."""
        self.set_state(state, message)
        try:
            for work in dead_work(self.workspace, self.record.pipeline, self.record.partition):
                if state != "skipped" or work.name == self.record.id:
                    work.remove()
            ledger = self.versions.repair()
            keep = self.workspace.settings.keep_versions
            remove_versions(self.versions, ledger, removable(self.versions, ledger, keep))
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
            except OSError as problem:
                if problem.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                # Make room for the record. If there is still none, no record is better than "running".
                if self._owns_work():
                    self.work.remove()
                record_path(self.workspace, self.record.id).unlink(missing_ok=True)
                self.set_state("failed", message)
