"""Which files of a dataset hold its tables. Light to import, since every query does so."""

from __future__ import annotations

import glob
import json
from typing import Any

from tailrace.sdk.storage.locations import Location


def find_table(name: str, dataset: Location) -> Any:
    """Globs of the table's parquet files, to read in place. If it has none, the table itself."""
    manifest = json.loads((dataset / "manifest.json").read_bytes())
    records = manifest["details"]["node_lists" if name == "nodes" else "pod_lists"]
    if name == "simulation":
        paths = [f"{r['name']}/simulation/simulation.parquet" for r in records if "simulation" in r]
    else:
        paths = [f"{record['name']}/{record['name']}.parquet" for record in records]
    if paths and {entry["path"] for entry in manifest["outputs"]}.issuperset(paths):
        return list(map(glob.escape, paths))
    from tailrace.pods import tables

    return tables.table_without_files(dataset, manifest, name)
