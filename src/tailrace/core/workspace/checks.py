"""A pipeline's check of a published dataset against the day before. Verdicts lie under `state/checks/`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from tailrace.core.contract.partitions import as_day
from tailrace.core.contract.pipeline import Verdict
from tailrace.core.contract.registry import get_pipeline
from tailrace.core.errors import TailraceError
from tailrace.core.storage.locations import Location
from tailrace.core.storage.stored import Stored
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import Listing, Request, hand_options, partition_options
from tailrace.core.workspace.publishing import list_current, require_current

log = logging.getLogger(__name__)


class CheckFailed(TailraceError):
    pass


class CheckRecord(Stored):
    name: str
    version: str  #: The dataset that was checked.
    compared_with: str | None
    verdict: Verdict


def _path(workspace: Workspace, pipeline: str, partition: str) -> Location:
    return workspace.state / "checks" / pipeline / f"{partition}.json"


def read_check(workspace: Workspace, pipeline: str, partition: str) -> CheckRecord | None:
    return CheckRecord.read(_path(workspace, pipeline, partition))


def run_check(
    workspace: Workspace, name: str, partition: str, by_hand: Mapping[str, Any]
) -> CheckRecord | None:
    """Run the pipeline's check, if it has one, and raise if it fails. The dataset stays either way."""
    pipeline = get_pipeline(name)
    if pipeline.check is None:
        return None
    dataset = require_current(workspace.published, name, partition)
    # Today's options, not the manifest's: a new limit applies although the dataset is not made again.
    listing = Listing(workspace.resolve(dataset.manifest.source))
    by_hand = hand_options(Request(partition, options=by_hand), dataset.manifest)
    options = partition_options(workspace, pipeline, listing, by_hand)
    days = [day for day in list_current(workspace.published / name) if as_day(day)]
    before = max((day for day in days if day < partition), default=None) if as_day(partition) else None
    earlier = (before, require_current(workspace.published, name, before).folder) if before else None
    verdict = (
        pipeline.check.run(options, dataset.folder, earlier)
        if earlier
        else Verdict(True, "there is no earlier day to compare with.")
    )
    record = CheckRecord(
        name=pipeline.check.name, version=dataset.manifest.version, compared_with=before, verdict=verdict
    )
    record.write(_path(workspace, name, partition))
    if not verdict.passed:
        raise CheckFailed(
            f"{name} {partition} is published, but its {record.name} check failed: {verdict.message}"
        )
    log.info("%s: %s", record.name, verdict.message)
    return record
