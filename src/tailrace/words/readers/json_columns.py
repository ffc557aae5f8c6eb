"""Choose how to read Arrow's columns. Those of its JSON type are read as JSON records.

Hugging Face's `datasets` uses that type where records differ in their fields, as the messages of chats do.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.words.options import WordsOptions
from tailrace.words.readers.columns import LIST_TYPES, blocks_of_batch, choose_columns
from tailrace.words.readers.documents import Block, Stream
from tailrace.words.readers.fields import CANDIDATES, ID_NAMES, FieldPath, find_field
from tailrace.words.readers.json_records import JsonRecords

_BLOCK_ROWS = 256


class Columns(NamedTuple):
    paths: list[FieldPath]  #: What must be read, with all that lies under it.
    blocks: Callable[[pa.RecordBatch, int, int], Stream]  #: Takes a batch, its first row and its size.


def open_columns(
    file: object,
    schema: pa.Schema,
    options: WordsOptions,
    batches: Callable[[list[str]], Iterable[pa.RecordBatch]],
) -> Columns:
    """`batches` reads the named columns, in case the schema alone does not show the fields."""
    wanted = _columns_of(
        schema, [*(options.text_fields or CANDIDATES), *filter(None, [options.group_column])]
    )
    if not any(_holds_json(field.type) for field in schema if field.name in wanted):
        fields = choose_columns(file, schema, options)
        return Columns(
            [*fields.paths, *([[fields.id]] if fields.id else [])], partial(blocks_of_batch, file, fields)
        )
    names = sorted(wanted | _columns_of(schema, ID_NAMES))
    first = (
        _as_lines(file, batch[start : start + _BLOCK_ROWS])
        for batch in batches(names)
        for start in range(0, len(batch), _BLOCK_ROWS)
    )
    records = JsonRecords(file, first, options, "row")

    def blocks(batch: pa.RecordBatch, first_row: int, size: int) -> Stream:
        for start in range(0, len(batch), _BLOCK_ROWS):
            piece = batch[start : start + _BLOCK_ROWS]
            parse = partial(lambda rows: records.parse(_as_lines(file, rows)), piece)
            yield Block(parse, size * len(piece) // len(batch), partial(int, first_row + start))

    return Columns([[name] for name in names], blocks)


def _columns_of(schema: pa.Schema, paths: Iterable[str]) -> set[str]:
    columns = dict.fromkeys(schema.names)
    found = (find_field(columns, path) or find_field(columns, path.partition(".")[0]) for path in paths)
    return {path[0] for path in found if path}


def _holds_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType) or any(
        _holds_json(kind.field(n).type) for n in range(kind.num_fields)
    )


def _as_lines(file: object, batch: pa.RecordBatch) -> bytes:
    kind = pa.struct(list(batch.schema))
    try:
        return "".join(_as_json(row, kind) + "\n" for row in batch.to_pylist()).encode()
    except UnicodeDecodeError:
        raise InputError(file, "a column is not valid UTF-8.") from None


def _as_json(value: Any, kind: pa.DataType) -> str:
    if value is not None and isinstance(kind, pa.JsonType):
        return str(value).replace("\n", " ")
    if value is not None and pa.types.is_struct(kind):
        return "{" + ",".join(f"{json.dumps(f.name)}:{_as_json(value[f.name], f.type)}" for f in kind) + "}"
    if value is not None and isinstance(kind, LIST_TYPES):
        return "[" + ",".join(_as_json(item, kind.value_type) for item in value) + "]"
    return json.dumps(value, default=str)
