"""Documents from Arrow's columns, which may be nested. Parquet, Arrow files and JSON all come here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints, owners
from tailrace.sdk.errors import shown
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import BLOCK_BYTES, Block, Documents, Stream, from_columns
from tailrace.words.readers.fields import FieldFinder, FieldPath, Fields, list_fields
from tailrace.words.text.strings import Strings, present_rows, spans

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_ID_TYPES = (pa.int32(), pa.int64(), pa.uint32(), pa.uint64())
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def choose_columns(file: object, schema: pa.Schema, options: WordsOptions) -> Fields:
    """The columns that the options name, once their types are known to fit."""
    shape, finder = {field.name: _shape(field.type) for field in schema}, FieldFinder(options, "column")
    finder.look_at(shape, _TEXT_TYPES, _ID_TYPES)
    fields = finder.fields(file)
    for number, path in enumerate(fields.paths):
        name, is_group = ".".join(path), number == len(fields.texts)
        if (count := schema.names.count(path[0])) > 1:
            raise InputError(file, f"{count} columns are called {shown(path[0])}.")
        if cause := _type_fault(shape, path, is_group):
            raise InputError(file, cause, f"column {shown(name)}")
    return fields if schema.names.count(fields.id) == 1 else replace(fields, id=None)


def _shape(kind: pa.DataType) -> Any:
    """A type as `fields.py` takes it."""
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    if isinstance(kind, LIST_TYPES):
        return [_shape(kind.value_type)]
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _type_fault(shape: Any, path: FieldPath, is_group: bool) -> str | None:
    for name in path:
        shape = shape[name]
        while isinstance(shape, list):
            if is_group:
                return "it holds a list, and a document can be in only one group."
            shape = shape[0]
    option = "group_column" if is_group else "doc_column"
    if isinstance(shape, dict):
        names = list_fields(shape, ".".join(path))
        return f"it holds structs, not text. Name one of their fields with the {option} option: {names}."
    if pa.types.is_nested(shape) or not (is_group or shape in _TEXT_TYPES):
        return f"it holds {shape}, not text. Cast it to string, or name another with the {option} option."
    return None


class _Leaf(NamedTuple):
    values: pa.Array
    rows: Ints | None  #: The row of each value, if the path passed through a list.


def _leaf(batch: pa.RecordBatch, path: FieldPath) -> _Leaf:
    column, rows, names = batch.column(path[0]), None, iter(path[1:])
    while True:
        if pa.types.is_struct(column.type):
            column = column.flatten()[column.type.get_field_index(next(names))]
        elif isinstance(column.type, LIST_TYPES):
            lengths = column.value_lengths()
            parents = owners(_raw_numbers(lengths) * present_rows(lengths))
            column, rows = column.flatten(), parents if rows is None else rows[parents]
        else:
            return _Leaf(column, rows)


def _raw_numbers(array: pa.Array) -> Any:
    """Integers, with arbitrary values where they are null."""
    if not len(array):
        return np.empty(0, np.int64)
    return np.frombuffer(array.buffers()[1], str(array.type), array.offset + len(array))[array.offset :]


def documents_of(batch: pa.RecordBatch, fields: Fields, rows: Ints | None = None) -> Documents:
    leaves = [_leaf(batch, path) for path in fields.texts]
    is_plain = len(leaves) == 1 and leaves[0].rows is None
    texts = _as_strings(leaves[0].values) if is_plain else _joined(leaves, len(batch))
    groups = _as_strings(_leaf(batch, fields.group).values) if fields.group else None
    return from_columns(texts, groups, rows, ids=_as_strings(batch.column(fields.id)) if fields.id else None)


def _joined(leaves: Sequence[_Leaf], row_count: int) -> pa.Array:
    """Each row's values with line breaks between them. A row is null if it has no value that is not."""
    pieces, piece_rows = [], []
    for values, rows in leaves:
        strings = _as_strings(values)
        present = np.flatnonzero(present_rows(strings))
        all_pieces = Strings.from_arrow(strings)
        pieces.append(all_pieces.take(present) if strings.null_count else all_pieces)
        piece_rows.append(present if rows is None else rows[present])
    owner = np.concatenate(piece_rows)
    counts = np.bincount(owner, minlength=row_count)
    joined = Strings.concat(pieces).joined(np.argsort(owner, kind="stable"), counts)
    return joined.to_arrow(pa.large_string(), counts > 0)


def _as_strings(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _as_strings(column.dictionary).take(column.indices)
    return column if column.type in (pa.string(), pa.large_string()) else column.cast(pa.large_string())


def blocks_of_batch(file: object, fields: Fields, batch: pa.RecordBatch, first_row: int, size: int) -> Stream:
    """Cut a batch into blocks. A small dictionary can stand for any amount of text, so they expand it."""
    rows_left = len(batch)
    for rows in _block_rows(batch, fields):
        piece = batch[rows]
        share = size * len(piece) // rows_left
        yield Block(partial(_parse, file, piece, fields), share, partial(int, first_row + rows.start))
        size, rows_left = size - share, rows_left - len(piece)


def _block_rows(batch: pa.RecordBatch, fields: Fields) -> Iterator[slice]:
    sizes = np.zeros(len(batch), np.int64)
    for values, rows in (_leaf(batch, path) for path in fields.paths):
        each = _text_sizes(values)
        sizes += each if rows is None else np.bincount(rows, each, len(batch)).astype(np.int64)
    # Parquet's batches are about a block each, and should not leave a sliver.
    return spans(sizes, 2 * BLOCK_BYTES)


def _text_sizes(column: pa.Array) -> Ints:
    if pa.types.is_dictionary(column.type) and len(column.dictionary):
        return _text_sizes(column.dictionary).take(_raw_numbers(column.indices), mode="clip")
    if column.type == pa.string_view() and len(column):  # Each view starts with its length.
        views = np.frombuffer(column.buffers()[1], np.int32, 4 * (column.offset + len(column)))
        return views[4 * column.offset :: 4].astype(np.int64) * present_rows(column)
    if column.type in (pa.string(), pa.large_string()):
        return Strings.from_arrow(column).lengths
    return np.zeros(len(column), np.int64)


def _parse(file: object, batch: pa.RecordBatch, fields: Fields) -> Documents:
    try:
        return documents_of(batch, fields)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, IndexError) as error:
        raise InputError(file, f"a column cannot be read as text ({error}).") from None


def without_rows(batches: Iterable[pa.RecordBatch], rows: Set[int]) -> Iterator[pa.Table]:
    """Rows count from 1 through all the batches. Slices work for every type, which `filter` does not."""
    left_out, first = np.array(sorted(rows), np.int64), 1
    for batch in batches:
        gaps = left_out[slice(*np.searchsorted(left_out, [first, first + len(batch)]))] - first
        bounds = zip([0, *(gaps + 1).tolist()], [*gaps.tolist(), len(batch)], strict=True)
        if kept := [batch[start:stop] for start, stop in bounds if start < stop]:
            yield pa.Table.from_batches(kept).combine_chunks()
        first += len(batch)
