"""The steps of a run. One process calls them in turn, or Airflow gives each a task."""

from __future__ import annotations

import errno
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tailrace import __version__
from tailrace.core.compute.meter import Meter
from tailrace.core.compute.resources import available_threads, default_memory, parse_size
from tailrace.core.contract.pipeline import InputChanged, InputFile, Job, Json, Stage
from tailrace.core.contract.registry import get_pipeline
from tailrace.core.errors import InputError, TailraceError, TransientError, explain
from tailrace.core.report.page import REPORT, timeline, write_report
from tailrace.core.storage.locations import list_files
from tailrace.core.storage.scratch import is_temporary, scratch_folder
from tailrace.core.storage.stored import Damaged
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import InputScan, Listing, Request, hand_options, what_changed
from tailrace.core.workspace.manifest import InputEntry, Manifest, Recipe, describe_outputs, is_complete
from tailrace.core.workspace.publishing import Dataset, PartitionVersions, new_version
from tailrace.core.workspace.runs import (
    Process,
    RunRecord,
    RunState,
    StageProgress,
    beating,
    may_continue,
    note_planned,
    read_progress,
    record_path,
    save_record,
)
from tailrace.core.workspace.work import FinishedShard, Work, WorkLost, dead_work, stage_entries

log = logging.getLogger(__name__)


def new_record(pipeline: str, partition: str, token: str | None = None, **fields: Any) -> RunRecord:
    run_id = f"{pipeline}-{token or secrets.token_hex(6)}"
    stages = [StageProgress(name=stage.name) for stage in get_pipeline(pipeline).stages]
    return RunRecord(id=run_id, pipeline=pipeline, partition=partition, work=run_id, stages=stages, **fields)


def run_partition(workspace: Workspace, pipeline: str, request: Request, meter: Meter | None = None) -> Run:
    """Do a whole run in this process."""
    run = Run(workspace, new_record(pipeline, request.partition, process=Process.this()), meter)
    try:
        if run.prepare(request):
            run.run_stages()
            run.publish()
    except BaseException as error:
        run.fail(error)
        raise
    return run


class Run:
    def __init__(self, workspace: Workspace, record: RunRecord, meter: Meter | None = None) -> None:
        self.workspace, self.record = workspace, record
        self.pipeline = get_pipeline(record.pipeline)
        self.slot = PartitionVersions(workspace.published, record.pipeline, record.partition)
        self.meter = meter or Meter()

    @property
    def work(self) -> Work:
        return Work(self.workspace, self.record.work)

    @cached_property
    def recipe(self) -> Recipe:
        recipe = self.work.recipe()
        if recipe is None or not self._owns_work():
            raise WorkLost(self.work.folder)
        return recipe

    def set_state(self, state: RunState, message: str = "") -> None:
        self.record.state, self.record.message = state, message
        self.record.ended = time.time() if self.record.is_over else None
        save_record(self.workspace, self.record)
        if message and state != "failed":
            log.info("%s %s: %s", self.record.pipeline, self.record.partition, message)

    def prepare(self, request: Request) -> bool:
        """Decide what to do, and return whether there is anything. If not, the record says why."""
        self.set_state("running")
        listing = Listing(request.source(self.workspace, self.pipeline.name))
        self.record.source, self.record.listing = self.workspace.portable(listing.source), listing.token()
        if not listing.data:
            if request.input:
                raise InputError(listing.source, "no such file, or a folder with no files.")
            self.set_state("skipped", f"no data in {self.record.source}.")
            return False
        current = self._current()
        previous = current.manifest if current else None
        with beating(self.workspace, self.record, "prepare", 0, self.meter):
            survey = InputScan(self.workspace, self.pipeline, listing, hand_options(request, previous))
            recipe = survey.recipe(request, previous)
        self.record.input_bytes = sum(entry.size for entry in recipe.inputs)
        self.recipe = recipe
        if current and current.manifest.fingerprint != recipe.fingerprint:
            log.info("The published dataset is stale: %s.", what_changed(current.manifest, recipe))
        elif current and _drops_a_choice(current.manifest, recipe):
            log.info("The dataset is made again, so that its manifest forgets what was set by hand.")
        elif current and not request.force and is_complete(current.folder, current.manifest):
            self.record.version = current.manifest.version
            self._end("unchanged", "already published from the same inputs and options; nothing recomputed.")
            return False
        self._claim_work(recipe, resume_others=not request.force)
        self.set_state("running")
        return True

    def _current(self) -> Dataset | None:
        try:
            return self.slot.current()
        except Damaged as error:
            log.warning("%s It will be replaced.", error)
            return None

    def _claim_work(self, recipe: Recipe, *, resume_others: bool) -> None:
        """Resume this run's own work, or a dead run's, if it was for the same recipe; else start afresh."""

        def fits(work: Work) -> bool:
            try:
                old = work.recipe()
            except Damaged:
                return False
            same_split = old and old.options.get("shards") == recipe.options.get("shards")
            return bool(old and same_split and old.fingerprint == recipe.fingerprint)

        if not (self._owns_work() and fits(self.work)):
            if self._owns_work():
                self.work.remove()
            resumed = None
            for work in dead_work(self.workspace, self.record.pipeline, self.record.partition):
                owner = work.owner()
                if not may_continue(self.workspace, owner) and work.take_over(owner, self.record.id):
                    if resume_others and not resumed and fits(work):
                        log.info("Resuming the finished shards of run %s.", owner)
                        resumed = work.name
                    else:
                        work.remove()
            self.record.work = resumed or self.record.id
        if not self._owns_work():  # This run failed and was cleared, and another had resumed it meanwhile.
            raise TransientError(
                f"{self.work.folder}: a later run is working here. Try again when it has ended."
            )
        self.work.save_recipe(recipe)

    def _owns_work(self) -> bool:
        return self.work.owner() == self.record.id

    def plan(self, name: str) -> list[int]:
        """Plan a stage, unless that was done before, and return the shards that are still to do."""
        shards = self.work.plan(name)
        if shards is None:
            with self._job(f"plan {name}") as job, beating(self.workspace, self.record, "plan", 0, job.meter):
                shards = list(self._stage(name).plan(job, _results(self._finished(before=name))))
            self.work.save_plan(name, shards)
        note_planned(self.workspace, self.record, name, len(shards))
        unfinished = self.work.unfinished(name)
        log.info("%s: %d shards, %d to do.", name, len(shards), len(unfinished))
        return unfinished

    def run_shard(self, name: str, shard: int) -> None:
        shards, target = self.work.plan(name), self.work.result_path(name, shard)
        if shards is None:
            raise WorkLost(self.work.folder)
        label = f"{name} {shard + 1}/{len(shards)}"
        if target.exists():
            log.info("%s: already finished.", label)
            return
        with self._job(label) as job, beating(self.workspace, self.record, name, shard, job.meter) as beat:
            result = self._stage(name).run(job, shards[shard])
        FinishedShard(result=result, progress=beat).write(target)
        log.info("%s: %s in %.1f s.", label, self.meter, beat.updated - beat.started)

    def run_stages(self) -> None:
        for stage in self.pipeline.stages:
            for shard in self.plan(stage.name):
                self.run_shard(stage.name, shard)

    def publish(self) -> None:
        current = self._current()
        if (
            current
            and current.manifest.run_id == self.record.id
            and current.manifest.published_since(self.record.started)
        ):
            dataset, replaced = current, None  # A retry, after the commit.
        else:
            with self._job("publish") as job, beating(self.workspace, self.record, "publish", 0, job.meter):
                dataset = self.slot.publish(job.output, self._build_manifest(job), self._check_inputs)
            replaced = current.manifest.version if current else None
        manifest = dataset.manifest
        for warning in manifest.warnings:
            log.warning("%s", warning)
        self.record.version = manifest.version
        self.record.stages = read_progress(self.workspace, self.record)
        self._end(
            "published", f"published {manifest.rows_out:,} of {manifest.rows_in:,} {manifest.unit}.", replaced
        )

    def _build_manifest(self, job: Job[Any]) -> Manifest:
        self._check_inputs()
        finished = self._finished()
        summary = self.pipeline.finish(job, _results(finished))
        stages = stage_entries(finished)
        sections = timeline([stage.model_dump() for stage in stages])
        write_report(job.output / REPORT, self.pipeline, summary, self.record.partition, sections)
        strays = self.recipe.not_recognised
        ignored = (
            [f"{len(strays):,} files were not recognised as input: {', '.join(strays[:10])}"]
            if strays
            else []
        )
        return Manifest(
            **dict(self.recipe),
            version=new_version(self.record.id),
            run_id=self.record.id,
            published_at=datetime.now(UTC).isoformat(),
            tailrace_version=__version__,
            outputs=describe_outputs(
                [file for file in list_files(job.output) if not is_temporary(file.name)]
            ),
            unit=summary.unit,
            rows_in=summary.rows_in,
            rows_out=summary.rows_out,
            set_aside=dict(summary.set_aside),
            figures=dict(summary.figures),
            details=dict(summary.details),
            warnings=[*summary.warnings, *ignored],
            stages=stages,
        )

    def _end(self, state: RunState, message: str, replaced: str | None = None) -> None:
        """Record a good end, and tidy up after this run and the dead ones before it."""
        self.set_state(state, message)
        try:
            for work in dead_work(self.workspace, self.record.pipeline, self.record.partition):
                work.remove()
            keep, may_publish = self.workspace.settings.keep_versions, partial(may_continue, self.workspace)
            for version in self.slot.expired(keep, may_publish, spare=replaced):
                self.slot.remove(version)
            self.workspace.catalog.refresh(self.record.pipeline)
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

    def _check_inputs(self) -> None:
        for recorded in self._files(self.recipe.all_inputs()):
            recorded.check_unchanged()
        listing = Listing(self.workspace.resolve(self.recipe.source))
        now = InputScan(self.workspace, self.pipeline, listing, self.recipe.options_set_by_hand)
        known = {entry.path for entry in self.recipe.all_inputs()}
        for file in [*now.inputs, *(file for files in now.side_inputs.values() for file in files)]:
            if self.workspace.portable(file.path) not in known:
                raise InputChanged(file.path, "arrived")

    def _files(self, entries: list[InputEntry]) -> list[InputFile]:
        return [
            InputFile(self.workspace.resolve(e.path), e.name, e.size, e.stamp, 0, e.sha256) for e in entries
        ]

    def _stage(self, name: str) -> Stage[Any]:
        return next(stage for stage in self.pipeline.stages if stage.name == name)

    def _finished(self, before: str | None = None) -> dict[str, list[FinishedShard]]:
        names = [stage.name for stage in self.pipeline.stages]
        return {name: self.work.finished(name) for name in names[: names.index(before) if before else None]}

    @contextmanager
    def _job(self, label: str) -> Iterator[Job[Any]]:
        options = _recorded_options(self.workspace, self.recipe)
        sharers = self.workspace.settings.shards_per_worker if self.record.dag_id else 1
        for folder in (self.work.files, self.work.output):
            if isinstance(folder, Path):
                folder.mkdir(parents=True, exist_ok=True)
        self.meter.start(None, "", label)
        with scratch_folder() as scratch:
            job = Job(
                options=options,
                partition=self.record.partition,
                inputs=self._files(self.recipe.inputs),
                side_inputs={name: self._files(entries) for name, entries in self.recipe.side_inputs.items()},
                work=self.work.files,
                output=self.work.output,
                cache=self.workspace.cache / self.pipeline.name,
                state=self.workspace.state / self.pipeline.name,
                scratch=scratch,
                threads=options.threads or max(1, available_threads() // sharers),
                memory=parse_size(options.memory) if options.memory else default_memory(sharers),
                meter=self.meter,
            )
            try:
                yield job
            except (TailraceError, OSError):
                for file in job.inputs:  # A file that is being replaced looks damaged, but is not.
                    file.check_unchanged()
                raise


def _drops_a_choice(old: Recipe, new: Recipe) -> bool:
    """Whether an input or option that was set by hand no longer is. Status and reruns go by the manifest."""
    has_fewer_options = bool(old.options_set_by_hand.keys() - new.options_set_by_hand.keys())
    return has_fewer_options or (old.source_set_by_hand and not new.source_set_by_hand)


def _recorded_options(workspace: Workspace, recipe: Recipe) -> Any:
    """The options that a recipe or a manifest holds, with absolute paths again."""
    model = get_pipeline(recipe.pipeline).options
    options = model.parse(recipe.options)
    return options.model_copy(update={k: str(workspace.resolve(v)) for k, v in options.paths().items()})


def _results(finished: dict[str, list[FinishedShard]]) -> dict[str, list[Json]]:
    return {name: [shard.result for shard in shards] for name, shards in finished.items()}
