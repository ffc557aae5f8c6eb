"""Which files of a dataset hold its tables. Light to import, since every query does so."""

from __future__ import annotations

import glob
import json
from typing import Any

from tailrace.sdk.storage.locations import Location


def find_table(name: str, dataset: Location) -> Any:
    """A glob of the one parquet file with the `pods` or `nodes`, to read in place, or else their table."""
    manifest = json.loads((dataset / "manifest.json").read_bytes())
    paths = [
        f"{record['name']}/{record['name']}.parquet" for record in manifest["details"][f"{name[:-1]}_lists"]
    ]
    if len(paths) == 1 and paths[0] in (entry["path"] for entry in manifest["outputs"]):
        return glob.escape(paths[0])
    from tailrace.pods import tables

    return tables.pods_table(dataset) if name == "pods" else tables.nodes_table(dataset)
