"""The parquet tables of a profile: their columns, and writing and reading them as counts."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, BinaryIO

import pyarrow as pa

from tailrace.sdk import InputError, atomic_write
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.storage.atomic import syncing_meanwhile
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import open_parquet
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.counts import Counts, rebatch
from tailrace.words.counting.groups import GROUP_FIGURES, as_prefixes, group_keys, group_names, split_prefixes
from tailrace.words.counting.lengths import (
    group_length_columns,
    group_length_keys,
    length_columns,
    length_keys,
)
from tailrace.words.profiles.parquet_parts import join_parquet
from tailrace.words.profiles.summary import Origin, Profile
from tailrace.words.text.strings import Strings

#: The phrases after `top_ngrams`, which are stored so that sums of profiles are exact or nearly so.
RARER_NGRAMS, RARER_NGRAMS_KEPT = "rarer_ngrams", 100_000

#: A row group ends after each multiple of so many rows, so shards that start there write the same bytes.
SECTION_ROWS = 1 << 20

_ROW_GROUP_BYTES = 8 << 20


@dataclass(frozen=True)
class _Layout:
    keys: dict[str, pa.DataType]
    values: Sequence[str]
    to_columns: Callable[[Strings], list[pa.Array]]
    to_keys: Callable[..., Strings] = Strings.from_arrow

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.keys | dict.fromkeys(self.values, pa.int64()))


def _text_column(keys: Strings) -> list[pa.Array]:
    return [keys.to_arrow(pa.string())]


def _group_word_columns(keys: Strings) -> list[pa.Array]:
    groups, words = split_prefixes(keys)
    return [group_names(groups), *_text_column(words)]


def _group_word_keys(groups: pa.Array, words: pa.Array) -> Strings:
    return as_prefixes(group_keys(groups)).followed_by(Strings.from_arrow(words))


_COUNTED = ("count", "documents")
_LAYOUTS = {
    "words": _Layout({"word": pa.string()}, _COUNTED, _text_column),
    "ngrams": _Layout({"ngram": pa.string()}, _COUNTED, _text_column),
    RARER_NGRAMS: _Layout({"ngram": pa.string()}, _COUNTED, _text_column),
    "groups": _Layout({"group": pa.string()}, GROUP_FIGURES, lambda keys: [group_names(keys)], group_keys),
    "group_words": _Layout(
        {"group": pa.string(), "word": pa.string()}, _COUNTED, _group_word_columns, _group_word_keys
    ),
    "group_tokens": _Layout(
        {"group": pa.string(), "tokens": pa.int64()}, ["documents"], group_length_columns, group_length_keys
    ),
    "lengths": _Layout(
        {"measure": pa.string(), "length": pa.int64()}, ["documents"], length_columns, length_keys
    ),
    "fingerprints": _Layout({"fingerprint": pa.binary()}, ["documents"], lambda k: [k.to_arrow(pa.binary())]),
}


def _layout(name: str, origin: Origin) -> _Layout:
    """The groups' last figure, their tokens, is stored only if tokens were counted."""
    layout = _LAYOUTS[name]
    return (
        replace(layout, values=layout.values[:-1]) if name == "groups" and not origin.count_tokens else layout
    )


def _parquet_writer(file: Any, schema: pa.Schema, origin: Origin) -> Any:
    import pyarrow.parquet as pq

    about = {"format_version": 2} | origin.model_dump(
        include={"tokenizer", "tokenizer_version", "unicode_version"}
    )
    numbers = [field.name for field in schema if field.type == pa.int64() and field.name != "length"]
    options = {
        "compression": "snappy",
        "use_dictionary": [
            "group",
            "measure",
            "file",
            "unit",
            "problem",
            "reason",
            "match_file",
            "leak_file",
            *numbers,
        ],
        "write_statistics": numbers,
        "write_page_checksum": True,
        "write_page_index": False,
    }
    return pq.ParquetWriter(file, schema.with_metadata({"tailrace": json.dumps(about)}), **options)


@contextmanager
def table_file(folder: Location, name: str) -> Iterator[BinaryIO]:
    with atomic_write(folder / f"{name}.parquet", durable=False) as file, syncing_meanwhile(file):
        yield file


@contextmanager
def table_writer(folder: Location, name: str, schema: pa.Schema, origin: Origin) -> Iterator[Any]:
    with table_file(folder, name) as file, _parquet_writer(file, schema, origin) as writer:
        yield writer


def write_table(folder: Location, name: str, batches: Iterable[Counts], origin: Origin, threads: int) -> None:
    with table_file(folder, name) as file:
        join_parquet(encoded_parts(name, batches, origin, threads), file)


def encoded_parts(name: str, batches: Iterable[Counts], origin: Origin, threads: int) -> Iterator[pa.Buffer]:
    """A parquet file for each row group, or one with no rows."""
    layout = _layout(name, origin)

    def encode(batch: Counts) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        with _parquet_writer(sink, layout.schema, origin) as writer:
            if batch:
                columns = [*layout.to_columns(batch.keys), *map(to_arrow, batch.values.T)]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=layout.schema))
        return sink.getvalue()

    groups = _row_groups(Counts(batch.keys, batch.values[:, : len(layout.values)]) for batch in batches)
    return map_ordered(encode, chain([next(groups, Counts.empty())], groups), threads, ahead=2)


def _row_groups(batches: Iterable[Counts]) -> Iterator[Counts]:
    def by_section() -> Iterator[tuple[int, Counts]]:
        row = 0
        for batch in batches:
            while batch:
                piece = batch[: SECTION_ROWS - row % SECTION_ROWS]
                yield row // SECTION_ROWS, piece
                batch, row = batch[len(piece) :], row + len(piece)

    for _, pieces in groupby(by_section(), itemgetter(0)):
        yield from rebatch(map(itemgetter(1), pieces), _ROW_GROUP_BYTES)


def read_checked(
    folder: Location, name: str, schema: pa.Schema, nullable: Sequence[str] = ("group",)
) -> Iterator[pa.RecordBatch]:
    path = folder / f"{name}.parquet"
    with open_parquet(path, pre_buffer=False) as parquet:
        if not parquet.schema_arrow.equals(schema):
            raise InputError(path, f"not a profile's table: expected the columns {', '.join(schema.names)}.")
        for batch in parquet.iter_batches(1 << 15, use_threads=False):
            batch.validate(full=True)
            if any(batch[column].null_count for column in schema.names if column not in nullable):
                raise InputError(path, "not a profile's table: it has nulls.")
            yield batch


def read_batches(folder: Location, name: str, origin: Origin) -> Iterator[pa.RecordBatch]:
    return read_checked(folder, name, _layout(name, origin).schema)


def read_table(profile: Profile, name: str) -> Iterator[Counts]:
    layout = _LAYOUTS[name]
    for batch in read_batches(profile.folder, name, profile.summary):
        keys = layout.to_keys(*(batch[column] for column in layout.keys))
        yield Counts.of(keys, *(to_numpy(batch[c]) if c in batch.schema.names else 0 for c in layout.values))
