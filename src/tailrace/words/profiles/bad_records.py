"""The records that `skip_bad_records` set aside: as sortable keys while counting, and then as a table."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.counts import Counts
from tailrace.words.profiles.summary import Origin, Profile
from tailrace.words.profiles.tables import read_checked, table_writer
from tailrace.words.readers.documents import BadRecord
from tailrace.words.text.strings import Strings

BAD_RECORDS = "bad_records"

_SCHEMA = pa.schema({"file": pa.string(), "unit": pa.string(), "row": pa.int64(), "problem": pa.string()})
_PLACE = struct.Struct(
    ">IQ"
)  # The file's position in its unit, and the row. Big-endian numbers sort as bytes.
_ROW_GROUP_ROWS = 1 << 15
_SHOWN = 50


class ListedRecord(NamedTuple):
    file: str
    unit: str
    row: int
    problem: str


def as_counts(position: int, unit: str, first_row: int, records: Sequence[BadRecord]) -> Counts:
    keys = [
        _PLACE.pack(position, first_row + row) + f"{unit} {cause}".encode(errors="backslashreplace")
        for row, cause in records
    ]
    return Counts.of(Strings.of(keys), 1)


def from_counts(counts: Counts, names: Sequence[str]) -> list[ListedRecord]:
    records = []
    for key in map(counts.keys.item, range(len(counts))):
        position, row = _PLACE.unpack_from(key)
        unit, _, problem = key[_PLACE.size :].decode().partition(" ")
        records.append(ListedRecord(names[position], unit, row, problem))
    return records


def write_bad_records(
    folder: Location, batches: Iterable[list[ListedRecord]], origin: Origin
) -> tuple[int, list[ListedRecord]]:
    """Write the table, unless it would be empty. Returns the number of records, and the first few."""
    records = chain.from_iterable(batches)
    row_groups = iter(lambda: list(islice(records, _ROW_GROUP_ROWS)), [])
    first, total = next(row_groups, []), 0
    if first:
        with table_writer(folder, BAD_RECORDS, _SCHEMA, origin) as writer:
            for rows in chain([first], row_groups):
                writer.write_batch(pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=_SCHEMA))
                total += len(rows)
    return total, first[:_SHOWN]


def read_bad_records(profile: Profile) -> Iterator[list[ListedRecord]]:
    for batch in read_checked(profile.folder, BAD_RECORDS, _SCHEMA) if profile.summary.bad_records else ():
        yield list(map(ListedRecord, *batch.to_pydict().values()))
