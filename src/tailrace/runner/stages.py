"""Carry out a recipe in a run's work folder: plan stages, run shards, and sum them up as a manifest."""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tailrace import __version__
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.runner.shard_files import FILES, OUTPUT, ShardFile, describe_files
from tailrace.runner.work import FinishedShard, Plan, Work, WorkLost, stage_entries
from tailrace.sdk.contract import RESERVED_OUTPUTS, InputChanged, InputFile, Job, Json, SourceDataset, Stage
from tailrace.sdk.default_doubts import with_default_doubts
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.meter import Meter
from tailrace.sdk.notices import collecting_warnings
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import FileInfo, checksums, list_files
from tailrace.sdk.storage.scratch import is_temporary, scratch_folder
from tailrace.sdk.storage.watching import watching
from tailrace.sdk.summary import Summary, counted
from tailrace.store.manifest import (
    DamagedDataset,
    InputEntry,
    Manifest,
    OutputEntry,
    Recipe,
    describe_outputs,
)
from tailrace.store.partition import StoredPartition
from tailrace.store.run_records import RunRecord, heartbeat, note_planned
from tailrace.store.versions import new_version

log = logging.getLogger(__name__)


class StageRunner:
    def __init__(
        self, workspace: Workspace, feed: Feed, record: RunRecord, recipe: Recipe, meter: Meter
    ) -> None:
        self._workspace, self._feed, self._record, self._meter = workspace, feed, record, meter
        self.recipe, self.work = recipe, Work(workspace, record.work)
        self.names = [stage.name for stage in feed.pipeline.stages]
        self._finished_stages: set[str] = set()
        self._described: dict[FileInfo, OutputEntry] = {}

    @cached_property
    def inputs(self) -> list[InputFile]:
        return self._files(self.recipe.inputs)

    @cached_property
    def side_inputs(self) -> dict[str, list[InputFile]]:
        return {name: self._files(entries) for name, entries in self.recipe.side_inputs.items()}

    @cached_property
    def options(self) -> Any:
        """The recipe's options, with absolute paths again."""
        options = self._feed.pipeline.options.parse(self.recipe.options)
        return options.model_copy(
            update={k: str(self._workspace.resolve(v)) for k, v in options.paths().items()}
        )

    @cached_property
    def _unread(self) -> list[FileInfo]:
        folder, sizes = self._workspace.resolve(self.recipe.source), self.recipe.not_recognised_sizes
        files = zip_longest(self.recipe.not_recognised, sizes, fillvalue=0)
        return [FileInfo(folder / str(name), str(name), int(size), "", 0) for name, size in files]

    @cached_property
    def _sources(self) -> list[SourceDataset]:
        found = []
        for source in self.recipe.sources:
            stored = StoredPartition(self._workspace.published, source.feed, source.partition)
            if (dataset := stored.open(source.version)) is None:
                raise InputChanged(stored.folder(source.version), "was removed")
            manifest, made_from = dataset.manifest.model_dump(), self._files(dataset.manifest.inputs)
            found.append(SourceDataset(source.feed, source.partition, dataset.folder, manifest, made_from))
        return found

    def check_sources(self) -> None:
        """The checksums of another feed's files were taken from its manifests, so they are verified here."""
        files = self.inputs if self.recipe.sources else []
        found = zip(files, checksums(files), strict=True)
        if damaged := [file.name for file, sha256 in found if sha256 != file.checksum]:
            source = self._workspace.resolve(self.recipe.source)
            raise DamagedDataset(source, [f"{name}: the checksum differs" for name in damaged])

    def plan(self, name: str) -> list[int]:
        """Plan a stage, unless that was done before, and return the shards that are still to do."""
        if name in self._finished_stages:
            return []
        plan = self.work.plan(name)
        is_new = plan is None
        if plan is None:
            remove_tree(self.work.folder / "results" / name)  # They were those of a plan that is lost.
            results = _results(self._finished(before=name))
            with self._step(f"plan {name}") as (job, warnings, changed), self._heartbeat("plan"):
                shards = list(self._stage(name).plan(job, results))
            plan = Plan(shards=shards, files=self._describe(changed), warnings=list(warnings))
            plan.write(self.work.plan_path(name))
        note_planned(self._workspace, self._record, name, len(plan.shards))
        unfinished = [number for number, done in enumerate(self.work.results(name, plan)) if done is None]
        if unfinished or is_new:
            log.info("%s: %s, %d to do.", name, counted(len(plan.shards), "shards"), len(unfinished))
        self._finished_stages |= set() if unfinished else {name}
        return unfinished

    def run_shard(self, name: str, shard: int) -> None:
        plan, target = self.work.plan(name), self.work.result_path(name, shard)
        if plan is None or shard >= len(plan.shards):
            raise WorkLost(self.work.folder)
        label, started = f"{name} {shard + 1}/{len(plan.shards)}", time.time()
        if FinishedShard.read_intact(target):
            log.info("%s: already finished.", label)
            return
        with self._step(label) as (job, warnings, changed), self._heartbeat(name, shard) as beat:
            result = self._stage(name).run(job, plan.shards[shard])
            files = self._describe(changed or self._written_directly(started))
        removed = sorted(name for name in changed - files.keys() if _is_pipelines(name))
        FinishedShard(
            result=result, progress=beat, files=files, removed=removed, warnings=list(warnings)
        ).write(target)
        log.info("%s: %s in %.1f s.", label, self._meter, beat.updated - beat.started)

    def run_all(self) -> None:
        self._finished_stages.clear()
        for name in self.names:
            for shard in self.plan(name):
                self.run_shard(name, shard)

    def repair(self) -> None:
        """Make again whatever is not as it was when its shard finished."""
        if not self.work.discard_damaged(self.names):
            self.run_all()
            if not self.work.discard_damaged(self.names):
                raise TailraceError(
                    f"{self.work.folder}: files changed again after their shard had finished."
                    " Either the storage is failing, or two shards write a file of one name."
                )

    def sum_up(self) -> tuple[Summary, Manifest]:
        """Run the pipeline's `finish`. The manifest does not list the outputs yet."""
        finished = self._finished()
        for name in RESERVED_OUTPUTS:
            if f"{OUTPUT}/{name}" in self._recorded:
                raise TailraceError(
                    f"{self._feed.name} writes {name}, a name that Tailrace needs. Choose another."
                )
        with self._step("publish") as (job, warnings, changed):
            summary = self._feed.pipeline.finish(job, _results(finished))
        for name in changed:
            self._recorded.pop(name, None)
        plans = filter(None, map(self.work.plan, self.names))
        steps: list[Plan | FinishedShard] = [
            *plans,
            *(shard for shards in finished.values() for shard in shards),
        ]
        noted = [*summary.warnings, *(warning for step in steps for warning in step.warnings), *warnings]
        summary = with_default_doubts(self._feed.pipeline, job, replace(summary, warnings=noted))
        return summary, Manifest(
            **dict(self.recipe),
            version=new_version(self._record.id),
            run_id=self._record.id,
            published_at=datetime.now(UTC).isoformat(),
            tailrace_version=__version__,
            outputs=[],
            unit=summary.unit,
            rows_in=summary.rows_in,
            rows_out=summary.rows_out,
            set_aside=dict(summary.set_aside),
            figures=dict(summary.figures),
            details=dict(summary.details),
            warnings=list(summary.warnings),
            doubts=list(summary.doubts),
            stages=stage_entries(finished),
            distributions=dict(self._feed.pipeline.distributions),
        )

    def outputs(self) -> list[OutputEntry]:
        """The dataset's files. Those that shards wrote have the checksums that were taken then."""
        files = [file for file in list_files(self.work.output) if not is_temporary(file.name)]
        recorded = {
            f.name: self._recorded[key] for f in files if (key := f"{OUTPUT}/{f.name}") in self._recorded
        }
        entries = [
            OutputEntry(path=name, size=file.size, sha256=file.sha256) for name, file in recorded.items()
        ]
        others = [file for file in files if file.name not in recorded]
        new = [file for file in others if file not in self._described]
        self._described |= zip(new, describe_outputs(new), strict=True)
        entries += [self._described[file] for file in others]
        return sorted(entries, key=lambda entry: entry.path)

    @cached_property
    def _recorded(self) -> dict[str, ShardFile]:
        return self.work.expected_files(self.names)

    def _describe(self, changed: Collection[str]) -> dict[str, ShardFile]:
        return describe_files(self.work.folder, [name for name in changed if _is_pipelines(name)])

    def _written_directly(self, since: float) -> list[str]:
        """For a shard that opens files by itself. They can be told by their times only if it runs alone."""
        if not self._record.process or not isinstance(self.work.folder, Path):
            return []
        known = self.work.expected_files(self.names)
        # A file's time comes from a coarser clock, and can lie a little before the call that made it.
        return [
            f.name for f in list_files(self.work.folder) if f.name not in known and f.modified >= since - 2
        ]

    def _files(self, entries: Sequence[InputEntry]) -> list[InputFile]:
        resolve = self._workspace.resolve
        return [InputFile(resolve(e.path), e.name, e.size, e.stamp, 0, e.sha256) for e in entries]

    def _stage(self, name: str) -> Stage[Any]:
        return self._feed.pipeline.stages[self.names.index(name)]

    def _finished(self, before: str | None = None) -> dict[str, list[FinishedShard]]:
        return {
            name: self.work.finished(name)
            for name in self.names[: self.names.index(before) if before else None]
        }

    def _heartbeat(self, stage: str, shard: int = 0) -> Any:
        return heartbeat(self._workspace, self._record, stage, shard, self._meter)

    @contextmanager
    def _step(self, label: str) -> Iterator[tuple[Job[Any], Collection[str], set[str]]]:
        """Yield a job, the warnings of its readers, and the names that it writes or removes."""
        workspace, name = self._workspace, self._feed.name
        period, partition = self._feed.period, self._record.partition
        for folder in (self.work.files, self.work.output):
            if isinstance(folder, Path):
                folder.mkdir(parents=True, exist_ok=True)
        self._meter.start(None, "", label)
        threads, memory = self.options.budget(
            workspace.settings.shards_per_worker if not self._record.process else 1
        )
        with scratch_folder() as scratch, watching(self.work.files, self.work.output) as changed:
            job = Job(
                options=self.options,
                partition=self._record.partition,
                inputs=self.inputs,
                side_inputs=self.side_inputs,
                work=self.work.files,
                output=self.work.output,
                cache=workspace.cache / name,
                state=workspace.state_of(name),
                published=workspace.published / name,
                scratch=scratch,
                threads=threads,
                memory=memory,
                meter=self._meter,
                unread=self._unread,
                sources=self._sources,
                bounds=period.bounds(partition) if period.has(partition) else None,
            )
            try:
                with collecting_warnings(job.paths_read()) as warnings:
                    yield job, warnings, changed
            except (TailraceError, OSError):
                for file in job.inputs:  # A file that is being replaced looks damaged, but is not.
                    file.check_unchanged()
                raise


def _is_pipelines(name: str) -> bool:
    return name.startswith((f"{FILES}/", f"{OUTPUT}/")) and not is_temporary(name)


def _results(finished: dict[str, list[FinishedShard]]) -> dict[str, list[Json]]:
    return {name: [shard.result for shard in shards] for name, shards in finished.items()}
