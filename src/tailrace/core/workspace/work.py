"""A run's folder under `work/`: its recipe, plans and finished shards, which make it resumable."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace.core.compute.threads import map_ordered
from tailrace.core.contract.pipeline import Json
from tailrace.core.errors import TailraceError
from tailrace.core.storage.atomic import remove_tree, update_file
from tailrace.core.storage.locations import Location, list_files, list_folders
from tailrace.core.storage.stored import Stored
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.manifest import Recipe, StageEntry
from tailrace.core.workspace.runs import Heartbeat, may_continue, read_record


class WorkLost(TailraceError):
    def __init__(self, folder: Location) -> None:
        super().__init__(
            f"{folder}: this run's work was cleaned up, or taken over by a later run of the partition."
            " Clear the whole DAG run, or trigger a new one."
        )


class _Plan(Stored):
    shards: list[Json]


class FinishedShard(Stored):
    result: Json
    progress: Heartbeat


class Work:
    def __init__(self, workspace: Workspace, name: str) -> None:
        assert name, "an empty name would mean the folder of all runs"
        self.name = name
        self.folder = workspace.work / name
        self.files = self.folder / "files"
        self.output = self.folder / "output"

    def owner(self) -> str:
        """The run that may use this folder: the one that it is named for, until another takes it over."""
        try:
            return (self.folder / "owner").read_text()
        except FileNotFoundError:
            return self.name

    def take_over(self, old_owner: str, new_owner: str) -> bool:
        """Of several runs that try at once, one succeeds."""

        def claim(owner: bytes | None) -> bytes:
            return new_owner.encode() if owner in (None, old_owner.encode()) else owner or b""

        return update_file(self.folder / "owner", claim) == new_owner.encode()

    def recipe(self) -> Recipe | None:
        return Recipe.read(self.folder / "recipe.json")

    def save_recipe(self, recipe: Recipe) -> None:
        recipe.write(self.folder / "recipe.json")

    def plan(self, stage: str) -> list[Json] | None:
        plan = _Plan.read(self.folder / "plans" / f"{stage}.json")
        return plan.shards if plan else None

    def save_plan(self, stage: str, shards: Sequence[Json]) -> None:
        _Plan(shards=list(shards)).write(self.folder / "plans" / f"{stage}.json")

    def result_path(self, stage: str, shard: int) -> Location:
        return self.folder / "results" / stage / f"{shard}.json"

    def unfinished(self, stage: str) -> list[int]:
        names = {file.name for file in list_files(self.folder / "results" / stage)}
        return [shard for shard in range(len(self.plan(stage) or [])) if f"{shard}.json" not in names]

    def finished(self, stage: str) -> list[FinishedShard]:
        """Every shard of a stage, in order. An error if any is not done."""
        plan = self.plan(stage)
        paths = [self.result_path(stage, shard) for shard in range(len(plan or []))]
        shards = [shard for shard in map_ordered(FinishedShard.read, paths, threads=8) if shard]
        if plan is None or len(shards) < len(plan):
            raise TailraceError(
                f"the {stage} stage has not finished, so the run cannot go on. Clear its tasks."
            )
        return shards

    def remove(self) -> None:
        # The recipe goes first, so that a folder that is half removed is never resumed.
        (self.folder / "recipe.json").unlink(missing_ok=True)
        remove_tree(self.folder)


def dead_work(workspace: Workspace, pipeline: str, partition: str | None = None) -> list[Work]:
    """The work folders of a pipeline, or of one partition, that no run will touch again by itself."""
    dead = []
    for name in list_folders(workspace.work):
        record = read_record(workspace, name) if name.startswith(f"{pipeline}-") else None
        if record and partition in (None, record.partition):
            work = Work(workspace, name)
            if not may_continue(workspace, work.owner()):
                dead.append(work)
    return dead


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
