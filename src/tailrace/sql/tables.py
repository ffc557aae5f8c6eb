"""The tables that a feed offers, and the files that hold each partition's rows."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tailrace.config.feed import Feed
from tailrace.sdk.contract import RESERVED_OUTPUTS
from tailrace.sdk.errors import InputError, TailraceError, explain
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.locations import Location, file_info, read_range
from tailrace.sdk.storage.stored import Damaged
from tailrace.sdk.threads import map_ordered
from tailrace.sql.database import Database, literal
from tailrace.store.manifest import MANIFEST, Dataset, OutputEntry
from tailrace.store.partition import list_current, open_dataset
from tailrace.store.tables import PARTITIONS, is_parquet, table_files, tables_by_file_name

_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class TableFile:
    partition: str
    path: Location
    size: int


class FeedTables:
    """Reads a partition's manifest only when it is asked for that partition, and then once."""

    def __init__(self, database: Database, feed: Feed, published: Location) -> None:
        self.name, self._database, self._root = feed.name, database, published / feed.name
        tables = feed.pipeline.tables
        self._declared = None if tables is None else {name.lower(): table for name, table in tables.items()}
        self._datasets: dict[str, Dataset] = {}

    @cached_property
    def partitions(self) -> list[str]:
        return sorted(list_current(self._root))

    def may_have(self, table: str) -> bool:
        return self._declared is None or table in self._declared

    def names(self) -> list[str]:
        """The tables that some published partition has."""
        if not self.partitions:
            return []
        outputs = []
        for partition in self.partitions:
            with suppress(TailraceError):  # A query that needs this partition gets the error.
                outputs.append(self._dataset(partition).manifest.outputs)
        if self._declared is None:
            return [
                *sorted({name for entries in outputs for name in tables_by_file_name(entries)}),
                PARTITIONS,
            ]
        found = [
            name
            for name, table in self._declared.items()
            if callable(table) or any(table_files(entries, name, table) for entries in outputs)
        ]
        return [*found, PARTITIONS]

    def files(self, table: str, partitions: Sequence[str]) -> list[TableFile]:
        """Raises if one of these partitions is damaged."""
        threads = _REQUESTS_AT_ONCE
        if callable((self._declared or {}).get(table)):
            threads = min(available_threads(), 4)  # Each holds a partition's table in memory.
        elif isinstance(self._root, Path):
            return [file for partition in partitions for file in self._files(table, partition)]
        found = map_ordered(lambda partition: self._files(table, partition), partitions, threads)
        return [file for files in found for file in files]

    def samples(self, table: str) -> Iterator[list[TableFile]]:
        """The files of the last partition that has the table and is whole, and then those of the first."""
        for partitions in (self.partitions[::-1], self.partitions):
            for partition in partitions:
                try:
                    files = self._files(table, partition)
                except TailraceError:
                    continue
                if files:
                    yield files
                    break

    def _files(self, table: str, partition: str) -> list[TableFile]:
        dataset, declared = self._dataset(partition), (self._declared or {}).get(table)
        outputs = dataset.manifest.outputs
        if callable(declared):
            self._checked(partition, [entry for entry in outputs if entry.path not in RESERVED_OUTPUTS])
            return self._through_python(table, partition, declared)
        entries = table_files(outputs, table, declared)
        files = self._checked(partition, entries)
        return [file for file in files if is_parquet(file.path.name) or _has_header(file)]

    def _dataset(self, partition: str) -> Dataset:
        if partition not in self._datasets:
            try:
                dataset = open_dataset(self._root / partition)
            except Damaged as error:
                raise self.damage(partition, str(error)) from None
            if dataset is None:
                raise self.damage(partition, f"its {MANIFEST} is missing.")
            self._datasets[partition] = dataset
        return self._datasets[partition]

    def _checked(self, partition: str, entries: Sequence[OutputEntry]) -> list[TableFile]:
        files = [TableFile(partition, self._dataset(partition).folder / e.path, e.size) for e in entries]
        for file in files:
            try:
                size = file_info(file.path).size
            except FileNotFoundError:
                raise self.damage(partition, f"{file.path} is missing.") from None
            if size != file.size:
                raise self.damage(partition, f"{file.path} has {size:,} bytes, not {file.size:,}.")
        return files

    def _through_python(self, table: str, partition: str, read: Callable[[Location], Any]) -> list[TableFile]:
        """Kept as parquet, so that a year of partitions need not fit in memory."""
        try:
            rows = read(self._dataset(partition).folder)
            if isinstance(rows, str):  # A glob of files, which are read in place.
                return self._checked(
                    partition, table_files(self._dataset(partition).manifest.outputs, table, rows)
                )
            import pyarrow as pa
            import pyarrow.parquet as pq

            if rows is None or not (rows := pa.table(rows)).num_columns:
                return []
        except InputError as error:
            raise self.damage(partition, str(error)) from error
        except Exception as error:
            cause = explain(error) or f"{type(error).__name__}: {error}"
            raise TailraceError(
                f"{self.name} {partition}: the table {table} cannot be read: {cause}"
            ) from error
        path = self._database.new_file(".parquet")
        pq.write_table(rows, path)
        return [TableFile(partition, path, path.stat().st_size)]

    def damage(self, partition: str, cause: str) -> TailraceError:
        return TailraceError(
            f"{self.name} {partition} is damaged: {cause}\nRun that partition again with --force, or leave it"
            f" out with: WHERE partition <> {literal(partition)}"
        )


def _has_header(csv: TableFile) -> bool:
    """False for an empty file, such as pandas writes for a frame with no columns."""
    start = read_range(csv.path, 0, min(csv.size, 16)).removeprefix(codecs.BOM_UTF8)
    if csv.size < 16 and not start.strip():
        return False
    if start.startswith((b"\n", b"\r")):  # DuckDB would also take the header for a row.
        raise InputError(csv.path, "the header must come first, and this line is empty.", "line 1")
    return True
