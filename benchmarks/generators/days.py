"""Years of published days in a fraction of the time that running them would take."""

import json
import os
import shutil
import time
from pathlib import Path

from tailrace.config.workspace import Workspace
from tailrace.store.ledger import Change
from tailrace.store.manifest import Manifest
from tailrace.store.run_records import read_record, save_record
from tailrace.store.versions import PartitionVersions, new_version


def repeat_day(workspace: Workspace, feed: str, original: str, day: str, folder: Path) -> None:
    """Gives `day` the files of `original`, its input in `folder`, and its own manifest, ledger and run."""
    dataset = PartitionVersions(workspace, feed, original).current()
    source, run_id = dataset.manifest.source, f"{feed}-{day.replace('-', '')}"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(workspace.resolve(source), folder, copy_function=os.link)
    values = json.loads(dataset.manifest.to_json().replace(source, workspace.portable(folder)))
    manifest = Manifest(**values | {"partition": day, "run_id": run_id, "version": new_version(run_id)})
    record = read_record(workspace, dataset.manifest.run_id)
    save_record(workspace, record.model_copy(update={"id": run_id, "partition": day}))
    versions = PartitionVersions(workspace, feed, day)
    versions.store(dataset.folder, manifest, time.time())
    change = Change(action="published", version=manifest.version, by=run_id)
    versions.change(lambda ledger: ledger.make_current(change))
