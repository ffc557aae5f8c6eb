"""The text and the group of JSON records that are one to a line.

Arrow parses a block without the GIL. A block that it refuses is read line by line, which finds the bad
records, if there are any.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.words.options import WordsOptions
from tailrace.words.readers.columns import documents_of
from tailrace.words.readers.documents import (
    FEW_BYTES,
    MAX_DOCUMENT_BYTES,
    NOT_UTF8,
    BadRecord,
    Documents,
    Record,
    find_faults,
    from_records,
)
from tailrace.words.readers.fields import CANDIDATES, FieldFinder, FieldPath, Fields, list_fields
from tailrace.words.text.lines import line_bounds
from tailrace.words.text.strings import Strings

#: A file must show its fields within this many lines. After that, a record without one has a null there.
FIRST_LINES = 10_000

_LINES_BEFORE_GUESSING = 100
_LINES_FOR_TYPES = 20
_GROUP_TYPES = {int: pa.int64(), bool: pa.bool_()}
_TOO_DEEP = "the record is nested too deeply, or has a number that is too long."


class _Unreadable(Exception):
    """One record is bad. The argument is the cause."""


class JsonRecords:
    def __init__(self, file: object, blocks: Iterable[bytes], options: WordsOptions, unit: str) -> None:
        """`blocks` are the file's first blocks of lines, in which its fields are looked for."""
        self._is_lines = unit == "line"
        finder, first_fault, has_records = FieldFinder(options, "field"), None, False
        lines = (line for block in blocks for line in io.BytesIO(block))
        for row, line in enumerate(islice(lines, FIRST_LINES)):
            is_settled = row >= _LINES_BEFORE_GUESSING and finder.has_candidate
            if is_settled and CANDIDATES[0].encode() not in line.lower():
                continue
            try:
                if (record := self._decode(line)) is not None:
                    finder.look_at(record)
                    has_records = True
            except (_Unreadable, RecursionError) as error:
                cause = str(error) if isinstance(error, _Unreadable) else _TOO_DEEP
                first_fault = first_fault or InputError(file, cause, f"{unit} {row + 1:,}")
                if not options.skip_bad_records:
                    raise first_fault from None
            if finder.is_done:
                break
        if first_fault and not has_records:  # This is a bad file, and not a good one with some bad records.
            raise first_fault
        group = [options.group_column] if options.group_column else None
        no_records = Fields([[options.doc_column or CANDIDATES[0]]], group)
        self._fields = finder.fields(file) if has_records else no_records
        self._schema: pa.Schema | None = None  # That of the last block, if Arrow could parse it.

    def parse(self, data: bytes) -> Documents:
        """`data` is lines that end in LF."""
        if len(data) > FEW_BYTES and (documents := self._with_arrow(data)):
            return documents
        records = (self._read_line(row, line) for row, line in enumerate(io.BytesIO(data)))
        return from_records([record for record in records if record], bool(self._fields.group))

    def _with_arrow(self, data: bytes) -> Documents | None:
        import pyarrow.json as arrow_json

        starts, stops = line_bounds(data)
        rows = np.flatnonzero(stops > starts)
        # Arrow would also take a record that spans lines, but not one that spans blocks.
        if not len(rows) or (np.frombuffer(data, np.uint8)[starts[rows]] != ord("{")).any():
            return None
        if find_faults(Strings.of([data]).to_arrow(pa.large_string()), MAX_DOCUMENT_BYTES, "", ""):
            return None
        try:
            samples = (self._decode(data[starts[row] : stops[row]]) for row in rows[:_LINES_FOR_TYPES])
            schema = self._schema or self._schema_of(list(samples))
            reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
            (batch,) = (
                arrow_json.read_json(pa.BufferReader(data), reading, parsing).combine_chunks().to_batches()
            )
        except (pa.ArrowInvalid, _Unreadable, RecursionError):
            self._schema = None
            return None
        self._schema = schema
        if len(batch) != len(rows):
            return None
        documents = documents_of(batch, self._fields, rows)
        return None if documents.bad_records else documents

    def _schema_of(self, samples: Sequence[Any]) -> pa.Schema:
        schema, name = (
            pa.schema(_arrow_type(samples, self._fields.paths, self._fields.group)),
            self._fields.id,
        )
        if name is None or name in schema.names:
            return schema
        is_number = any(isinstance(sample.get(name), int) for sample in samples)
        return schema.append(pa.field(name, pa.int64() if is_number else pa.string()))

    def _read_line(self, row: int, line: bytes) -> Record | BadRecord | None:
        try:
            if (record := self._decode(line)) is None:
                return None
            pieces = [piece for path in self._fields.texts for piece in _texts_at(record, path)]
            group = _group_at(record, self._fields.group) if self._fields.group else None
            text = "\n".join(pieces).encode() if pieces else None
            name = record.get(self._fields.id) if self._fields.id else None
            encoded_name = str(name).encode(errors="surrogatepass") if type(name) in (str, int) else None
            return Record(row, text, None if group is None else group.encode(), encoded_name)
        except _Unreadable as error:
            return BadRecord(row, str(error))
        except RecursionError:
            return BadRecord(row, _TOO_DEEP)
        except UnicodeEncodeError as error:
            return BadRecord(
                row, f"{error.object[error.start]!a} is half a surrogate pair, not valid in UTF-8."
            )

    def _decode(self, line: bytes) -> dict[str, Any] | None:
        """None for a blank line."""
        try:
            text = line.decode().removeprefix("\ufeff").strip()  # Files joined by `cat` keep their marks.
            if text and not text.startswith("{"):
                expected = "one JSON object on each line" if self._is_lines else "a JSON object"
                raise _Unreadable(f"expected {expected}, not {shown(text, 30)}.")
            return json.loads(text) if text else None
        except UnicodeDecodeError:
            raise _Unreadable(NOT_UTF8) from None
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at character {error.pos + 1} ({error.msg.removesuffix(' at')})."
            advice = " Each record must be whole, and on a line of its own." if self._is_lines else ""
            raise _Unreadable(cause + advice) from None
        except (RecursionError, ValueError):
            raise _Unreadable(_TOO_DEEP) from None


def _texts_at(value: Any, path: FieldPath, depth: int = 0, is_in_list: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _texts_at(item, path, depth, True)
    elif isinstance(value, str):
        # A chat message's content is either a list of parts or, for short, the text of its only part.
        if depth == len(path) or is_in_list:
            yield value
    elif depth < len(path):
        if isinstance(value, dict):
            yield from _texts_at(value.get(path[depth]), path, depth + 1, is_in_list)
    elif value is not None:
        raise _not_text(value, path)


def _group_at(value: Any, path: FieldPath) -> str | None:
    for name in path:
        if isinstance(value, list):
            break
        value = value.get(name) if isinstance(value, dict) else None
    if isinstance(value, int | float):
        return json.dumps(value).removesuffix(".0")
    if value is not None and not isinstance(value, str):
        raise _not_text(value, path)
    return value


def _not_text(value: Any, path: FieldPath) -> _Unreadable:
    name = ".".join(path)
    kind = {dict: "an object", list: "a list", bool: "true or false"}.get(type(value), "a number")
    advice = f" Name one of its fields: {list_fields(value, name)}." if isinstance(value, dict) else ""
    return _Unreadable(f"the field {shown(name)} holds {kind}, not text.{advice}")


def _arrow_type(samples: Iterable[Any], paths: Sequence[FieldPath], group: FieldPath | None) -> pa.DataType:
    """A type that has only these paths, with lists where the sample values have them.

    `group` is the rest of the group's path, if that leads through here. Arrow refuses what does not fit.
    """
    values = [value for value in samples if value is not None]
    if values and isinstance(values[0], list) and group is None:
        items = [item for value in values if isinstance(value, list) for item in value]
        return pa.list_(_arrow_type(items, paths, None))
    if not any(paths):
        is_only_group = group is not None and len(paths) == 1
        return _GROUP_TYPES.get(type(values[0]), pa.string()) if values and is_only_group else pa.string()
    if not all(paths):
        raise _Unreadable("one path ends where another goes on.")
    fields = {}
    for name in dict.fromkeys(path[0] for path in paths):
        inner = [value.get(name) for value in values if isinstance(value, dict)]
        rest = [path[1:] for path in paths if path[0] == name]
        fields[name] = _arrow_type(inner, rest, group[1:] if group and group[0] == name else None)
    return pa.struct(fields)
