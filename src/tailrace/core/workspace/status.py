"""The state of each partition, from listings, the catalog and run records."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from tailrace.core.contract.partitions import as_day
from tailrace.core.contract.registry import get_pipeline
from tailrace.core.errors import InputError, UsageError
from tailrace.core.storage.locations import list_folders
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import InputScan, Listing, Request, what_changed
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.runs import RunRecord

State = Literal["published", "stale", "missing", "failed", "running"]


@dataclass(frozen=True)
class PartitionStatus:
    pipeline: str
    partition: str
    state: State
    detail: str
    manifest: Manifest | None  #: The current dataset's, which a stale, failed or running partition may have.
    run: RunRecord | None  #: The run that is going on, or else the latest.

    @property
    def needs_a_run(self) -> bool:
        """Whether a run on its landing folder is due. One would replace data that was named by hand."""
        is_by_hand = self.state == "stale" and self.manifest and self.manifest.source_set_by_hand
        return self.state in ("missing", "failed", "stale") and not is_by_hand

    def as_dict(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "pipeline": self.pipeline,
            "partition": self.partition,
            "state": self.state,
            "detail": self.detail,
            "version": manifest.version if manifest else None,
            "published_at": manifest.published_at if manifest else None,
            "figures": manifest.figures if manifest else {},
        }


def partition_states(
    workspace: Workspace, pipeline: str, days: tuple[date, date] | None = None, *, undated: bool = False
) -> list[PartitionStatus]:
    """Every partition that has data, a dataset or a run, by name; or only `days`, or the `undated` ones."""
    get_pipeline(pipeline)
    between = (days[0].isoformat(), days[1].isoformat()) if days else None
    runs: dict[str, list[RunRecord]] = defaultdict(list)
    # Runs before datasets, so that one that publishes in between is not taken for missing.
    for run in workspace.catalog.runs(pipeline, between=between, undated=undated):
        if run.state != "skipped" and run.partition:
            runs[run.partition].append(run)
    manifests = workspace.catalog.datasets(pipeline, between, undated=undated)
    landed = {name for name in list_folders(workspace.landing / pipeline) if not name.startswith(".")}
    names = sorted(landed | manifests.keys() | runs.keys())
    if undated:
        names = [name for name in names if not as_day(name)]
    elif between:
        names = [name for name in names if as_day(name) and between[0] <= name <= between[1]]
    found = (_status(workspace, pipeline, name, manifests.get(name), runs[name]) for name in names)
    return [status for status in found if status]


def _status(
    workspace: Workspace, pipeline: str, partition: str, manifest: Manifest | None, runs: list[RunRecord]
) -> PartitionStatus | None:
    run = next((run for run in runs if not run.is_over), runs[0] if runs else None)

    def status(state: State, detail: str) -> PartitionStatus:
        return PartitionStatus(pipeline, partition, state, detail, manifest, run)

    if run and not run.is_over:
        return status("running", run.message)
    try:
        by_hand = manifest and manifest.source_set_by_hand and workspace.resolve(manifest.source)
        request = Request(partition, input=by_hand or None)
        listing = Listing(request.source(workspace, pipeline))
        if run and _failure_stands(workspace, run, manifest):
            return status("failed", run.message)
        if manifest is None:
            return status("missing", "data has landed, but is not published") if listing.data else None
        if listing.data:
            survey = InputScan(workspace, get_pipeline(pipeline), listing, manifest.options_set_by_hand)
            recipe = survey.recipe(request, manifest)
            if recipe.fingerprint != manifest.fingerprint:
                advice = f"; run it again with the input {manifest.source}" if by_hand else ""
                return status("stale", what_changed(manifest, recipe) + advice)
    except (InputError, UsageError) as error:
        has_failed = run and run.state == "failed"
        return status("failed" if has_failed else "stale" if manifest else "missing", str(error))
    return status("published", f"{manifest.rows_out:,} {manifest.unit}")


def _failure_stands(workspace: Workspace, run: RunRecord, manifest: Manifest | None) -> bool:
    """A failure is history once the run's files have changed, or a dataset was published since it began."""
    if run.state != "failed" or (manifest and manifest.published_since(run.started)):
        return False
    return not run.source or run.listing in (None, Listing(workspace.resolve(run.source)).token())
