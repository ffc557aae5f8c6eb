"""Which files are corpus files, and of what format, by their names."""

from __future__ import annotations

import re
from typing import Literal

Format = Literal["parquet", "jsonl", "text"]

EXPECTED = (
    "parquet, JSON Lines (.jsonl, .ndjson, .json) or text (.txt) files, the last two perhaps .gz or .zst"
)

_FORMATS: dict[str, Format] = {
    "parquet": "parquet",
    "pq": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "txt": "text",
    "text": "text",
}
_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|gzip|zst|zstd))?$")
# These describe the corpus that they lie beside, and are no part of it.
_ABOUT = re.compile(r"(^|/)((readme|licen[sc]e)\.txt|(metadata|dataset_infos?)\.json)$")


def format_of(name: str) -> Format | None:
    match = _SUFFIX.search(name.lower())
    return _FORMATS.get(match[1]) if match else None


def is_corpus_file(name: str) -> bool:
    return format_of(name) is not None and not _ABOUT.search(name.lower())
