"""What a dataset holds, in a form that does not depend on where or how it was made."""

import hashlib
import json

from tailrace.sdk.storage.locations import list_files

_ABOUT_THE_RUN = ("manifest.json", "report.html")


def file_contents(folder):
    files = [file for file in list_files(folder) if file.name not in _ABOUT_THE_RUN]
    assert files, f"{folder} is empty"
    return {file.name: hashlib.sha256(file.path.read_bytes()).hexdigest() for file in files}


def contents(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    counts = {key: manifest[key] for key in ("rows_in", "rows_out", "set_aside", "fingerprint")}
    return file_contents(folder) | counts


def most_shards(folder):
    return max(stage["shards"] for stage in json.loads((folder / "manifest.json").read_text())["stages"])
