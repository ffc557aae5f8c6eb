"""The parquet tables of a profile: their columns, and writing and reading them as counts."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tailrace.sdk import InputError, atomic_write
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.storage import Location
from tailrace.sdk.tables import open_parquet
from tailrace.words.counting.counts import Counts, rebatch
from tailrace.words.counting.groups import as_prefixes, group_keys, group_names, split_prefixes
from tailrace.words.counting.lengths import length_columns, length_keys
from tailrace.words.profiles.summary import Origin
from tailrace.words.text.strings import Strings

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


GROUP_FIGURES = ("documents", "null_documents", "empty_documents", "bytes", "words", "distinct_words")
_COUNTED = ("count", "documents")
_LAYOUTS = {
    "words": _Layout({"word": pa.string()}, _COUNTED, _text_column),
    "ngrams": _Layout({"ngram": pa.string()}, _COUNTED, _text_column),
    "groups": _Layout({"group": pa.string()}, GROUP_FIGURES, lambda keys: [group_names(keys)], group_keys),
    "group_words": _Layout(
        {"group": pa.string(), "word": pa.string()}, _COUNTED, _group_word_columns, _group_word_keys
    ),
    "lengths": _Layout(
        {"measure": pa.string(), "length": pa.int64()}, ["documents"], length_columns, length_keys
    ),
    "fingerprints": _Layout({"fingerprint": pa.binary()}, ["documents"], lambda k: [k.to_arrow(pa.binary())]),
}


def group_figures(groups: Strings, **figures: Any) -> Counts:
    """Rows of the groups table. The figures that are not given are zero."""
    return Counts.of(groups, *(figures.get(name, 0) for name in GROUP_FIGURES))


def count_nulls(documents: int) -> Counts:
    """The one row of the table of null documents, which is stored in the summary."""
    return Counts.of(Strings.of([b""]), documents)


def write_table(folder: Location, name: str, batches: Iterable[Counts], origin: Origin) -> None:
    import pyarrow.parquet as pq

    layout = _LAYOUTS[name]
    about = origin.model_dump(include={"format_version", "tokenizer", "unicode_version"})
    schema = layout.schema.with_metadata({"tailrace": json.dumps(about)})
    options = {
        "compression": "snappy",
        "use_dictionary": ["group", "measure", *layout.values],
        "write_statistics": list(layout.values),
        "write_page_checksum": True,
    }
    with (
        atomic_write(folder / f"{name}.parquet", durable=False) as file,
        pq.ParquetWriter(file, schema, **options) as writer,
    ):
        for batch in rebatch(batches, _ROW_GROUP_BYTES):
            columns = [*layout.to_columns(batch.keys), *map(to_arrow, batch.values.T)]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def read_batches(folder: Location, name: str) -> Iterator[pa.RecordBatch]:
    path, schema = folder / f"{name}.parquet", _LAYOUTS[name].schema
    with open_parquet(path, pre_buffer=False) as parquet:
        if not parquet.schema_arrow.equals(schema):
            raise InputError(path, f"not a profile's table: expected the columns {', '.join(schema.names)}.")
        for batch in parquet.iter_batches(1 << 15, use_threads=False):
            batch.validate(full=True)
            if any(batch[column].null_count for column in schema.names if column != "group"):
                raise InputError(path, "not a profile's table: it has nulls.")
            yield batch


def read_table(folder: Location, name: str) -> Iterator[Counts]:
    layout = _LAYOUTS[name]
    for batch in read_batches(folder, name):
        keys = layout.to_keys(*(batch[column] for column in layout.keys))
        yield Counts.of(keys, *(to_numpy(batch[column]) for column in layout.values))
