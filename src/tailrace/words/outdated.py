"""Which profiles of release 1.0 would come out differently today."""

from __future__ import annotations

import re
from contextlib import suppress

from tailrace.sdk import InputError
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location, locate, read_range
from tailrace.words.options import DEFAULT_DOC_COLUMN
from tailrace.words.readers.formats import format_of

# What 1.0 said of files that can be read now: JSON arrays, long zstd windows, lists, and indented JSON.
_NOW_READ = re.compile(
    r"To convert a JSON array|Frame requires too much memory|holds a list|it holds (large_)?list"
    r"|^line 1: not valid JSON at character 2 "
)
_MISSING = re.compile(
    r"no (field|column) '(?P<wanted>.*?)'\. It has: (?P<names>.*)\. Name the right one with the doc"
)
_LFS_POINTER_SIZES = range(126, 140)


def why_outdated(manifest: Json) -> str | None:
    bad_files = manifest["details"].get("bad_files", [])
    for file in bad_files:
        if _is_read_now(file["problem"]):
            return f"{file['name']} was set aside, and can be read now"
    inputs = [entry for entry in manifest["inputs"] if entry["name"] not in {f["name"] for f in bad_files}]
    texts = [entry for entry in inputs if format_of(entry["name"]) == "text"]
    if manifest["options"].get("group_column") and any(entry["size"] for entry in texts):
        return "the documents of its text files were left out of the groups"
    for entry in texts:
        if entry["size"] in _LFS_POINTER_SIZES and _is_lfs_pointer(locate(entry["path"], manifest["home"])):
            return f"{entry['name']} is a Git LFS pointer, and was counted as text"
    return None


def _is_lfs_pointer(path: Location) -> bool:
    with suppress(InputError, OSError):  # The file may have been removed since.
        return read_range(path, 0, 64).startswith(b"version https://git-lfs.")
    return False


def _is_read_now(problem: str) -> bool:
    if not (missing := _MISSING.search(problem)):
        return bool(_NOW_READ.search(problem))
    names = re.findall(r"'(.*?)'", missing["names"])
    if missing["wanted"] == DEFAULT_DOC_COLUMN:
        return ("text" in names) != ("content" in names)
    return all(path.strip().partition(".")[0] in names for path in missing["wanted"].split(","))
