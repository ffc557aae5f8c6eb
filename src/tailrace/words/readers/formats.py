"""Which files are corpus files, and of what format, by their names."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

from tailrace.sdk.compressed import without_compression

Format = Literal["parquet", "arrow", "json", "csv", "tsv", "raw-tsv", "wet", "wiki", "text"]

EXPECTED = (
    "parquet, Arrow, JSON (.jsonl, .ndjson, .json), CSV, TSV, WET or text (.txt) files, "
    "perhaps compressed or in tar archives"
)

_FORMATS: dict[str, Format] = {
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "jsonl": "json",
    "ndjson": "json",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "wet": "wet",
    "txt": "text",
    "text": "text",
}
ARCHIVE_ENDINGS = ("tar", "tgz", "txz", "tbz2")
_ENDING = re.compile(r"\.([a-z][a-z0-9]*)$")
# These describe the corpus that they lie beside, or are the caches that Hugging Face's `map` leaves there.
_ABOUT = re.compile(
    r"(^|/)((readme|licen[sc]e)\.txt|(metadata|dataset_infos?)\.json|cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow)$"
)


@lru_cache(1 << 16)
def ending_of(name: str) -> str:
    """`jsonl` for `a.JSONL.gz`. It is empty for `RC_2020-01.zst`, and for `train.00001`."""
    match = _ENDING.search(without_compression(name.lower()))
    return match[1] if match else ""


def format_of(name: str) -> Format | None:
    return _FORMATS.get(ending_of(name))


def is_side_file(name: str) -> bool:
    """Descriptions, locks, and markers such as Spark's `_committed_123`."""
    name = name.rpartition("/")[2].lower()
    return (
        bool(_ABOUT.search(name))
        or name.startswith(("_", "readme", "license"))
        or name.endswith((".lock", ".yaml", ".yml"))
    )


def is_corpus_file(name: str) -> bool:
    """A name with no ending counts if it is compressed or numbered, like `part-00000` but not `README`."""
    if not ending_of(name):
        is_marker = name.rpartition("/")[2].startswith("_")  # Such as Spark's `_committed_123`.
        return not is_marker and (without_compression(name) != name or name[-1:].isdigit())
    is_known = format_of(name) is not None or ending_of(name) in ARCHIVE_ENDINGS
    return is_known and not _ABOUT.search(name.lower())
