"""Tell a span file's format by its content."""

from __future__ import annotations

import re
from typing import Literal

from tailrace.sdk.storage import FileInfo
from tailrace.sdk.tables import is_parquet
from tailrace.sdk.text import COMPRESSED_ENDINGS, open_utf8
from tailrace.traces.layout import is_named_as_spans

_HEAD_BYTES = 1 << 16
# A bracket alone could begin a title row.
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[\]{]|$))')
_TRACE_ID = re.compile(r"trace[ _-]?id|resource_?spans", re.IGNORECASE)


def detect_format(file: FileInfo, encoding: str | None) -> Literal["csv", "parquet", "json"] | None:
    """None for a stray: neither its name nor its first lines suggest spans."""
    if is_parquet(file.path):
        return "parquet"
    with open_utf8(file.path, encoding=encoding, legacy=False) as stream:
        head = stream.read(_HEAD_BYTES).decode(errors="replace")
    if _JSON_START.match(head):
        return "json" if is_named_as_spans(file.name) or _TRACE_ID.search(head) else None
    if re.search(r"\.(nd)?json", file.name.lower()) and "traceidhigh" not in head.lower():
        return "json"  # Empty or damaged, which the JSON reader explains best.
    return "csv" if is_named_as_spans(file.name) or _TRACE_ID.search(head) else None


def likely_expansion(file: FileInfo) -> int:
    """About how many times larger the file's text is than the file. Only progress bars go by this."""
    return 5 if file.name.lower().endswith(COMPRESSED_ENDINGS) else 1
