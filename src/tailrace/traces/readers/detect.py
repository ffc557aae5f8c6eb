"""Tell a span file's format by its content."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from tailrace.sdk.compressed import COMPRESSED_ENDINGS, open_decompressed, without_compression
from tailrace.sdk.storage.locations import FileInfo
from tailrace.sdk.tables.files import is_parquet
from tailrace.sdk.text import open_utf8
from tailrace.traces.layout import is_named_as_spans

#: `frames` are the collector's messages, each after its length. A `log` has JSON among other lines.
#: A `reply` is a server's error in plain text or HTML.
Format: TypeAlias = Literal["csv", "parquet", "json", "log", "frames", "protobuf", "reply"]

_HEAD_BYTES = 1 << 18
_MAX_REPLY_CHARACTERS = 4096
# A length under 128 MiB, then the start of zstd, JSON or protobuf.
_FRAME_START = re.compile(rb'[\x00-\x07]...(\x28\xb5\x2f\xfd|\{["}]|\n[^\x00])', re.DOTALL)
# A bracket alone could begin a title row.
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[\]{]|$))')
_LOGGED_SPANS = re.compile(
    r'\{"resource(Spans|_spans)?": ?[\[{]|^\{\s+"name": .*\s+"context": \{'
    r'|\{\s*"Name":.{0,999}\s*"SpanContext":',
    re.MULTILINE,
)
_SPAN_WORDS = re.compile(r"trace[ _-]?id|resource_?(spans|metrics|logs)", re.IGNORECASE)
_ERROR_WORDS = re.compile(
    r"not found|error|invalid|timeout|timed out|unauthori|forbidden|gateway|unavailable|too many",
    re.IGNORECASE,
)


def detect_format(file: FileInfo, encoding: str | None, *, has_column_map: bool = False) -> Format | None:
    """None for a stray file, whose name and first lines do not suggest spans."""
    if is_parquet(file.path):
        return "parquet"
    name = without_compression(file.name).lower()
    with open_decompressed(file.path) as stream:
        start = stream.read(_HEAD_BYTES)
    if _FRAME_START.match(start):
        return "frames"
    if start[:1] == b"\n" and (b"\n\x0cservice.name\x12" in start or name.endswith((".pb", ".binpb"))):
        return "protobuf"
    with open_utf8(file.path, encoding=encoding) as stream:
        head = stream.read(_HEAD_BYTES).decode(errors="replace")
    is_spans = is_named_as_spans(file.name) or _SPAN_WORDS.search(head)
    if _JSON_START.match(head):
        return "json" if is_spans else None
    if _LOGGED_SPANS.search(head) and not name.endswith((".csv", ".tsv")):
        return "log"
    if re.search(r"\.(nd)?json", name) and "traceidhigh" not in head.lower():
        is_reply = len(head) <= _MAX_REPLY_CHARACTERS and _ERROR_WORDS.search(head) and '"trace' not in head
        return "reply" if is_reply else "json"  # The JSON reader explains an empty or damaged file best.
    return "csv" if is_spans or (has_column_map and name.endswith(".txt")) else None


def likely_expansion(file: FileInfo) -> int:
    """About how many times larger the file's text is than the file. Only progress bars go by this."""
    return 5 if file.name.lower().endswith(COMPRESSED_ENDINGS) else 1
