"""Move all that is stored for a feed to another name."""

from __future__ import annotations

from pathlib import Path

from tailrace.config.settings import Settings
from tailrace.config.workspace import Workspace
from tailrace.plan.upkeep import LastLook
from tailrace.runner.work import runs_with_work
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.registry import name_problem
from tailrace.sdk.storage.atomic import copy_file, remove_tree
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.store.catalog import Catalog
from tailrace.store.partition import StoredPartition, list_stored
from tailrace.store.pending_runs import read_pending
from tailrace.store.run_records import may_continue, record_path, records_folder


def rename_feed(workspace: Workspace, old: str, new: str) -> int:
    """Returns how many partitions moved. If it is cut short, do it again."""
    partitions = list_stored(workspace.published / check_partition(old))
    if problem := name_problem(new, Settings.model_fields):
        raise UsageError(problem)
    if not partitions or old == new:
        raise UsageError(f"nothing is stored for {shown(old)} that could be moved to {new}.")
    _require_free(workspace, old, new, partitions)
    works = [work for work, _ in runs_with_work(workspace, old)]
    if read_pending(workspace, old) or any(may_continue(workspace, work.owner()) for work in works):
        raise UsageError(f"{old} has runs that have not ended. Wait for them, or cancel its backfill.")
    for work in works:
        work.remove()
    catalog = Catalog(workspace)
    for record in catalog.runs(old):
        moved = record.model_copy(
            update={"id": new + record.id.removeprefix(old), "pipeline": new, "work": ""}
        )
        moved.write(record_path(workspace, moved.id))
    remove_tree(records_folder(workspace, old))
    _move(workspace.state_of(old), workspace.state_of(new))
    _move(workspace.state / "checks" / old, workspace.state / "checks" / new)
    _move(workspace.cache / old, workspace.cache / new)
    _move(LastLook.path(workspace, old), LastLook.path(workspace, new))
    if not list_files(workspace.landing / new):
        _move(workspace.landing / old, workspace.landing / new)
    _move(workspace.published / old, workspace.published / new)  # Last, since it shows that work is left.
    catalog.forget([old, new])
    return len(partitions)


def _require_free(workspace: Workspace, old: str, new: str, partitions: set[str]) -> None:
    """What an earlier try has copied is not in the way."""
    for partition in list_stored(workspace.published / new):
        theirs, ours = (StoredPartition(workspace.published, name, partition).ledger() for name in (new, old))
        is_a_copy = theirs.versions.keys() <= ours.versions.keys() or partition not in partitions
        if theirs.versions and not (is_a_copy and not isinstance(workspace.published, Path)):
            raise UsageError(
                f"{new} has datasets of its own, such as {partition}. Erase them, or choose another name."
            )


def _move(source: Location, target: Location) -> None:
    if not source.exists():
        return
    if isinstance(source, Path) and isinstance(target, Path):
        remove_tree(target)
        source.rename(target)
    elif source.is_file():
        copy_file(source, target)
        source.unlink()
    else:
        for file in list_files(source):
            copy_file(file.path, target / file.name)
        remove_tree(source)
