"""The workspace functions of the Python API. `tailrace run`, `status`, `path` and `verify` call these."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tailrace.core.compute.meter import Meter
from tailrace.core.contract.partitions import check_partition
from tailrace.core.contract.registry import get_pipeline, pipeline_names
from tailrace.core.errors import InputError, UsageError
from tailrace.core.storage.locations import Location, PathLike, absolute, locate
from tailrace.core.workspace import manifest
from tailrace.core.workspace.checks import run_check
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import Listing, Request, check_keys, name_for_input
from tailrace.core.workspace.publishing import open_dataset, require_current
from tailrace.core.workspace.runner import run_partition
from tailrace.core.workspace.status import partition_states

Home = str | os.PathLike[str] | None


@dataclass(frozen=True)
class RunResult:
    partition: str
    path: Location  #: The folder of the version that is now current.
    recomputed: bool
    manifest: dict[str, Any]


def run(
    pipeline: str,
    partition: str | None = None,
    *,
    input: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    force: bool = False,
    reset_options: bool = False,
    home: Home = None,
    meter: Meter | None = None,
) -> RunResult:
    """Publish one partition in this process, unless its dataset is current."""
    workspace, declared = Workspace(home), get_pipeline(pipeline)
    source = absolute(locate(input)) if input else None
    if partition is None:
        if source is None:
            raise UsageError("name a partition, or an input to read.")
        partition = name_for_input(workspace, source)
    paths = {info.name for info in declared.options.describe() if info.is_path}
    by_hand = {k: str(absolute(locate(v))) if k in paths and v else v for k, v in (options or {}).items()}
    request = Request(partition, source, force, by_hand, reset_options)
    check_keys(declared, by_hand, "options set by hand")
    listing = Listing(request.source(workspace, pipeline))
    if not listing.data:
        raise InputError(listing.source, "no data here. Put the partition's files in this folder.")
    if not force and (reason := listing.incomplete(workspace.settings)):
        raise InputError(listing.source, f"{reason}. Wait for it, or run with --force.")
    record = run_partition(workspace, pipeline, request, meter).record
    dataset = require_current(workspace.published, pipeline, partition)
    run_check(workspace, pipeline, partition, by_hand)
    return RunResult(partition, dataset.folder, record.state == "published", dataset.manifest.model_dump())


def status(pipeline: str | None = None, *, home: Home = None) -> list[dict[str, Any]]:
    """One object for each partition, as `tailrace status --json` prints them."""
    workspace = open_workspace(home)
    names = [pipeline] if pipeline else pipeline_names()
    return [partition.as_dict() for name in names for partition in partition_states(workspace, name)]


def path(pipeline: str, partition: str, *, home: Home = None) -> Location:
    """The folder of the current version. It does not change, even if the partition is published again."""
    published = open_workspace(home).published
    return require_current(published, get_pipeline(pipeline).name, check_partition(partition)).folder


def verify(path: PathLike) -> str:
    """Check a dataset against its manifest, or a BAM or AGD deeply. Returns a line, or raises."""
    location = locate(path)
    location = location.parent if location.name == manifest.MANIFEST else location
    if dataset := open_dataset(location):
        manifest.verify(dataset.folder, dataset.manifest)
        return f"{len(dataset.manifest.outputs)} files match the manifest"
    if not location.exists():
        raise InputError(location, "no such file or folder.")
    if location.is_dir() and not any(location.glob("*.json")):
        raise InputError(location, f"no {manifest.MANIFEST} here, so this is not a published dataset.")
    from tailrace import genomics

    return genomics.verify(location)


def open_workspace(home: Home) -> Workspace:
    workspace = Workspace(home)
    if not workspace.home.is_dir():
        raise UsageError(f"{workspace.home}: no workspace here. Name one with --home or TAILRACE_HOME.")
    return workspace
