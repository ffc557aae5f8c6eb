"""Which datasets of release 1.0 would come out differently today."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from tailrace.sdk import InputError, read_text
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.text import open_utf8

# `status` asks this of every old day, so only a little JSON is parsed for each.
_MAX_PARSED_BYTES = 1 << 20
_ZIPKIN_FIELD = re.compile(rb'"localEndpoint"\s*:')
_NOT_BLANK = re.compile(r"\S")


def outdated(manifest: Json) -> str | None:
    """Release 1.0 took different Zipkin records that share a span id for duplicates, and kept only one."""
    if not manifest["set_aside"].get("duplicate"):
        return None
    try:
        files = [(_path_of(manifest["home"], file["path"]), file["size"]) for file in manifest["inputs"]]
        zipkin = {path: size for path, size in files if _is_zipkin(path)}
        if sum(zipkin.values()) <= _MAX_PARSED_BYTES and not _have_parts(list(zipkin)):
            return None
    except (InputError, OSError, ValueError, RecursionError):
        return None  # A day whose inputs cannot be read cannot be made again either.
    return "Tailrace 1.0 took Zipkin records that share a span id for duplicates"


def _path_of(home: Location, path: str) -> Location:
    return locate(path) if "://" in path or path.startswith("/") else home / path


def _is_zipkin(path: Location) -> bool:
    with open_utf8(path, legacy=False) as stream:
        return bool(_ZIPKIN_FIELD.search(stream.read(1 << 16)))


def _have_parts(paths: list[Location]) -> bool:
    """Whether two records have the same ids and differ. Plain repeats were rightly set aside."""
    first: dict[str, Any] = {}
    for record in (record for path in paths for record in _records(read_text(path))):
        key = repr([record.get("traceId"), record.get("id"), bool(record.get("shared"))])
        if first.setdefault(key, record) != record:
            return True
    return False


def _records(text: str) -> Iterator[Json]:
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_BLANK.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        pending = [document]
        while pending:
            if isinstance(value := pending.pop(), list):
                pending += value
            elif isinstance(value, dict):
                yield value
