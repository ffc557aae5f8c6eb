"""Which files of a folder are taken as lists."""

from __future__ import annotations

import re

from tailrace.sdk.compressed import without_compression

EXPECTED = (
    "pod lists or node lists (*.csv, *.tsv, *.psv, *.swf or *.parquet, "
    "or text with sacct, sinfo, scontrol, philly or job_log in its name)"
)
STORED_SUFFIX = ".rows.parquet"

# Notes and settings are text too, so a text file counts only if its name says what it is.
_LIST = re.compile(
    r".*\.(?:csv|tsv|psv|swf|parquet)"
    r"|.*(?:sacct|sinfo|scontrol|philly|job_log)(?:[^.]*(?:\.[\d-]+)*|.*\.(?:txt|out|log|json|jsonl))",
    re.DOTALL,
)


def is_list(name: str) -> bool:
    return bool(_LIST.fullmatch(without_compression(name.rpartition("/")[2]).lower()))


def is_stored_list(name: str) -> bool:
    """Whether a dataset keeps a list's checked rows in this file, for roll-ups."""
    return name.endswith(STORED_SUFFIX)
