"""The text and the group of each record of JSON Lines.

Arrow parses a block without the GIL. What it refuses is read line by line, which names the fault, if any.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import Location
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import (
    NOT_UTF8,
    BadRow,
    Documents,
    find_field,
    from_columns,
    missing_field,
    nested_column,
)
from tailrace.words.text.strings import Strings

#: A file must show its fields within this many lines. After that, a record without one has a null there.
FIRST_LINES = 10_000

_GROUP_TYPES = {int: pa.int64(), bool: pa.bool_()}


class Records:
    def __init__(self, path: Location, lines: Iterable[bytes], options: WordsOptions) -> None:
        wanted = {"doc_column": options.doc_column, "group_column": options.group_column or ""}
        wanted = {option: name for option, name in wanted.items() if name}
        found: dict[str, list[str]] = {}
        seen: dict[str, Any] | None = None
        for row, line in enumerate(islice(lines, FIRST_LINES)):
            if (record := _record(line, row)) is not None:
                seen = (seen or {}) | record
                found = {o: p for o, name in wanted.items() if (p := find_field(record, name))} | found
                if len(found) == len(wanted):
                    break
        for option, name in wanted.items():
            if seen is not None and option not in found:
                raise InputError(path, missing_field("field", name, option, seen))
        self._paths = [found.get(option, [name]) for option, name in wanted.items()]
        kinds = [_GROUP_TYPES.get(type(_value(seen, group)), pa.string()) for group in self._paths[1:]]
        self._schema = pa.schema(_fields(list(zip(self._paths, [pa.string(), *kinds], strict=True))))

    def parse(self, data: bytes, lines: Strings) -> Documents:
        filled = np.flatnonzero(lines.lengths)
        # Arrow would also take a record that spans lines, but not one that spans blocks.
        if len(filled) and (lines.data[lines.offsets[filled]] == ord("{")).all():
            with suppress(pa.ArrowInvalid, BadRow):
                columns = self._with_arrow(data)
                if len(columns[0]) == len(filled):
                    return from_columns(*columns)
        return self._line_by_line(lines)

    def _with_arrow(self, data: bytes) -> list[pa.Array]:
        import pyarrow.json as arrow_json

        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        parsing = arrow_json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="ignore")
        (batch,) = arrow_json.read_json(pa.BufferReader(data), reading, parsing).combine_chunks().to_batches()
        columns = [nested_column(batch, path) for path in self._paths]
        return [column if column.type == pa.string() else column.cast(pa.string()) for column in columns]

    def _line_by_line(self, lines: Strings) -> Documents:
        rows: list[int] = []
        columns: list[list[bytes | None]] = [[] for _ in self._paths]
        for row in range(len(lines)):
            if (record := _record(lines.item(row), row)) is not None:
                rows.append(row)
                for number, path in enumerate(self._paths):
                    columns[number].append(_as_text(_value(record, path), path, row, is_group=number > 0))
        if not rows:
            return Documents(Strings.of([]))
        try:
            return from_columns(*(pa.array(column, pa.string()) for column in columns))
        except BadRow as bad:
            raise BadRow(rows[bad.row], bad.cause) from None


def _record(line: bytes, row: int) -> dict[str, Any] | None:
    """None for a blank line."""
    try:
        text = line.decode().removeprefix("\ufeff").strip()  # Files joined by `cat` keep their marks.
        if text and not text.startswith("{"):
            advice = " To convert a JSON array: jq -c '.[]'" if text.startswith("[") else ""
            raise BadRow(row, f"expected one JSON object on each line, not {shown(text, 30)}.{advice}")
        return json.loads(text) if text else None
    except UnicodeDecodeError:
        raise BadRow(row, NOT_UTF8) from None
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at character {error.pos + 1} ({error.msg.removesuffix(' at')})."
        raise BadRow(row, f"{cause} Each record must be whole, and on a line of its own.") from None
    except (RecursionError, ValueError):
        raise BadRow(row, "the record is nested too deeply, or has a number that is too long.") from None


def _value(record: Any, path: list[str]) -> Any:
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    return record


def _as_text(value: Any, path: list[str], row: int, *, is_group: bool) -> bytes | None:
    if is_group and isinstance(value, int | float):
        value = json.dumps(value).removesuffix(".0")
    if value is not None and not isinstance(value, str):
        kind = {dict: "an object", list: "a list", bool: "true or false"}.get(type(value), "a number")
        raise BadRow(row, f"the field {shown('.'.join(path))} holds {kind}, not text.")
    try:
        return None if value is None else value.encode()
    except UnicodeEncodeError as error:
        raise BadRow(
            row, f"{error.object[error.start]!a} is half a surrogate pair, not valid in UTF-8."
        ) from None


def _fields(leaves: list[tuple[list[str], pa.DataType]]) -> list[tuple[str, pa.DataType]]:
    """The fields of a schema that has just these paths."""
    fields = []
    for name, kind in {path[0]: kind for path, kind in reversed(leaves)}.items():
        inner = [(path[1:], kind) for path, kind in leaves if path[0] == name and path[1:]]
        fields.append((name, pa.struct(_fields(inner)) if inner else kind))
    return fields
