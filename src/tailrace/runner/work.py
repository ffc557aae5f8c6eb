"""A run's folder under `work/`: its recipe, plans and finished shards, from which a later run can go on."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from pydantic import Field

from tailrace.config.workspace import Workspace
from tailrace.runner.shard_files import FILES, OUTPUT, ShardFile, damaged_files
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.storage.atomic import NoConditionalWrites, remove_tree, update_file
from tailrace.sdk.storage.locations import Location, list_files, list_folders
from tailrace.sdk.storage.stored import Checked, Damaged
from tailrace.sdk.threads import map_ordered
from tailrace.store.manifest import Recipe, StageEntry
from tailrace.store.run_records import Heartbeat, RunRecord, feed_of, may_continue, read_record

log = logging.getLogger(__name__)


class WorkLost(TailraceError):
    def __init__(self, folder: Location) -> None:
        super().__init__(
            f"{folder}: this run's work was cleaned up, or taken over by a later run of the partition."
            " Clear the failed tasks, and the run starts afresh."
        )


class _SavedRecipe(Checked):
    format_version: int = 2
    recipe: Recipe


class Plan(Checked):
    format_version: int = 2
    shards: list[Json]
    files: dict[str, ShardFile] = Field(default_factory=dict)  #: What planning wrote for the shards.
    warnings: list[str] = Field(default_factory=list)


class FinishedShard(Checked):
    format_version: int = 2
    result: Json
    progress: Heartbeat
    files: dict[str, ShardFile]  #: By their names in the run's folder.
    removed: list[str]  #: Files and folders of earlier stages that it no longer needed.
    warnings: list[str]


class Work:
    def __init__(self, workspace: Workspace, name: str) -> None:
        assert name, "an empty name would mean the folder of all runs"
        self.name = name
        self.folder = workspace.work / name
        self.files, self.output = self.folder / FILES, self.folder / OUTPUT

    def owner(self) -> str:
        """The run that may use this folder.

        It is the one that it is named for, until another takes it over.
        """
        try:
            return (self.folder / "owner").read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return self.name

    def take_over(self, old_owner: str, new_owner: str) -> bool:
        """Of several runs that try at once, one succeeds. None does on a store that cannot ensure that."""

        def claim(owner: bytes | None) -> bytes:
            return new_owner.encode() if owner in (None, old_owner.encode()) else owner or b""

        try:
            return update_file(self.folder / "owner", claim) == new_owner.encode()
        except NoConditionalWrites:
            return False

    def recipe(self) -> Recipe | None:
        """None also if it is damaged, or has no checksum. Such work is done again."""
        saved = _SavedRecipe.read_intact(self.folder / "recipe.json")
        return saved.recipe if saved else None

    def save_recipe(self, recipe: Recipe) -> None:
        _SavedRecipe(recipe=recipe).write(self.folder / "recipe.json")

    def plan(self, stage: str) -> Plan | None:
        return Plan.read_intact(self.plan_path(stage))

    def plan_path(self, stage: str) -> Location:
        return self.folder / "plans" / f"{stage}.json"

    def result_path(self, stage: str, shard: int) -> Location:
        return self.folder / "results" / stage / f"{shard}.json"

    def results(self, stage: str, plan: Plan | None) -> list[FinishedShard | None]:
        """One for each shard of the plan, or None where it is not finished."""
        paths = [self.result_path(stage, shard) for shard in range(len(plan.shards) if plan else 0)]
        return list(map_ordered(FinishedShard.read_intact, paths, threads=8 if len(paths) > 8 else 1))

    def finished(self, stage: str) -> list[FinishedShard]:
        """Every shard of a stage, in order. An error if any is not done."""
        plan = self.plan(stage)
        results = self.results(stage, plan)
        if plan is None or None in results:
            raise TailraceError(f"the {stage} stage has not finished, so the run cannot go on. Run it again.")
        return [shard for shard in results if shard]

    def expected_files(self, stages: Sequence[str]) -> dict[str, ShardFile]:
        """What the plans and the finished shards of these stages have left."""
        expected: dict[str, ShardFile] = {}
        for stage in stages:
            plan = self.plan(stage)
            expected |= plan.files if plan else {}
            for shard in filter(None, self.results(stage, plan)):
                if gone := tuple(f"{name}/" for name in shard.removed):
                    expected = {
                        name: file for name, file in expected.items() if not f"{name}/".startswith(gone)
                    }
                expected |= shard.files
        return expected

    def is_damaged(self, stages: Sequence[str]) -> bool:
        return bool(damaged_files(self.expected_files(stages), list_files(self.folder)))

    def discard_damaged(self, stages: Sequence[str]) -> bool:
        """Forget every step whose files are damaged, and all that was built on it.

        Returns whether all is intact.
        """
        damaged = damaged_files(self.expected_files(stages), list_files(self.folder))
        for name in sorted(damaged)[:5]:
            log.warning("%s is not as it was written, so it is made again.", one_line(self.folder / name))
        for position, stage in enumerate(stages):
            plan = self.plan(stage)
            results = self.results(stage, plan)
            if plan is None or damaged & plan.files.keys():
                self._forget(stages, position)
                return False
            redo = [n for n, shard in enumerate(results) if shard is None or damaged & shard.files.keys()]
            if redo:
                for number in redo:
                    self.result_path(stage, number).unlink(missing_ok=True)
                self._forget(stages, position + 1)
                if any(shard.removed for shard in results if shard):
                    self.discard_damaged(stages[:position])  # What these shards used up is needed again.
                return False
        return True

    def _forget(self, stages: Sequence[str], first: int) -> None:
        """Undo the stages from `first` on. Earlier shards whose files they removed are undone too."""
        undone = [stage for stage in stages[first:] if self.plan_path(stage).exists()]
        had_removed = any(s.removed for stage in undone for s in self.results(stage, self.plan(stage)) if s)
        for name in self.expected_files(undone):
            (self.folder / name).unlink(missing_ok=True)
        for stage in reversed(stages[first:]):
            remove_tree(self.folder / "results" / stage)
            self.plan_path(stage).unlink(missing_ok=True)
        if had_removed:
            self.discard_damaged(stages[:first])

    def clear(self) -> None:
        """Remove everything but the progress and the owner, by which other runs see that this one
        is alive.
        """
        for name in ("recipe.json", "plans", "results", FILES, OUTPUT):
            remove_tree(self.folder / name)
        for beat in list_files(self.folder / "progress"):
            if not beat.name.startswith(("prepare.", ".")):
                beat.path.unlink(missing_ok=True)

    def remove(self) -> None:
        # The recipe goes first, so that a folder that is half removed is never resumed.
        (self.folder / "recipe.json").unlink(missing_ok=True)
        remove_tree(self.folder)


def runs_with_work(workspace: Workspace, feed: str) -> list[tuple[Work, RunRecord | None]]:
    """A feed's work folders, each with the record of the run that made it, or None if that is damaged."""
    found: list[tuple[Work, RunRecord | None]] = []
    for name in (name for name in list_folders(workspace.work) if feed_of(name) == feed):
        try:
            if record := read_record(workspace, name):  # A folder with no record is not ours.
                found.append((Work(workspace, name), record))
        except Damaged:
            found.append((Work(workspace, name), None))
    return found


def dead_work(workspace: Workspace, feed: str, partition: str | None = None) -> list[Work]:
    """The work folders of a feed, or of one partition, that no run will touch again by itself."""
    return [
        work
        for work, record in runs_with_work(workspace, feed)
        if partition in (None, record and record.partition) and not may_continue(workspace, work.owner())
    ]


def stage_entries(stages: dict[str, list[FinishedShard]]) -> list[StageEntry]:
    """The manifest's table of throughput."""
    first = min((shard.progress.started for shards in stages.values() for shard in shards), default=0.0)
    entries = []
    for name, shards in stages.items():
        beats = [shard.progress for shard in shards]
        seconds, done = sum(b.updated - b.started for b in beats), sum(b.done for b in beats)
        entry = StageEntry(
            name=name,
            shards=len(beats),
            seconds=round(seconds, 3),
            start_seconds=round(min((b.started for b in beats), default=first) - first, 3),
            end_seconds=round(max((b.updated for b in beats), default=first) - first, 3),
            done=done,
            unit=beats[0].unit if beats else "",
            per_second=round(done / seconds, 1) if seconds > 0 else 0,
        )
        entries.append(entry)
    return entries
