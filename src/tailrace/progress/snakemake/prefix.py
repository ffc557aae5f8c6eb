"""The time, level and name that a wrapper may put before each of Snakemake's lines."""

from __future__ import annotations

import re

#: Lines that come early in a log, and so show where its prefix ends.
EARLY_LINE = (
    r"Assuming unrestricted shared|SNAKEMAKE$|Building DAG of jobs|Provided (?:cores|\w+ nodes)"
    r"|Job (?:stats|counts):|\b\w*(?:Error|Exception) in (?:file|line|rule) |Traceback \(most recent"
)
_PREFIXED = re.compile(rf"(.{{0,40}}?(?:\d\d:\d\d:\d\d|\d{{10}}).{{0,100}}?)(?:{EARLY_LINE})")
_PART = re.compile(r"(\d+)|([^\W\d]+)|(\s+)|(.)")


def prefix_shown_by(line: str) -> re.Pattern[str] | None:
    """The pattern of every prefix that differs from this line's only in its numbers, words and spacing."""
    if not (match := _PREFIXED.match(line)):
        return None
    parts = (
        r"\d++" if number else r"[^\W\d]++" if word else r"\s*+" if space else re.escape(mark)
        for number, word, space, mark in _PART.findall(match[1])
    )
    return re.compile("".join(parts))
