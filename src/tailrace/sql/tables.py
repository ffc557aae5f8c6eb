"""The tables that a feed offers, and the files that hold each partition's rows."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.sdk.contract import RESERVED_OUTPUTS
from tailrace.sdk.errors import InputError, TailraceError, explain
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.locations import Location, file_info, read_range
from tailrace.sdk.storage.stored import Damaged
from tailrace.sdk.threads import map_ordered
from tailrace.sql.database import Database, literal
from tailrace.store.manifest import MANIFEST, Dataset, OutputEntry
from tailrace.store.partition import list_current
from tailrace.store.stored_feed import StoredFeed
from tailrace.store.tables import PARTITIONS, is_globs, is_parquet, table_files, tables_by_file_name

_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class TableFile:
    partition: str
    path: Location
    size: int
    is_converted: bool = False  #: It is a temporary file, made for this query.


class FeedTables:
    """Reads a partition's manifest only when it is asked for that partition, and then once."""

    def __init__(self, database: Database, workspace: Workspace, feed: Feed) -> None:
        self.feed, self.name, self._database = feed, feed.name, database
        self.stored = StoredFeed(workspace, feed.name, feed.period, repairs=True)
        self._root = workspace.published / feed.name
        tables = feed.pipeline.tables
        self._declared = None if tables is None else {name.lower(): table for name, table in tables.items()}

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
        if not partitions:
            return []
        # Threads slow down a mere look at local files. The last partition shows if there is more to do.
        last = self._files(table, partitions[-1])
        if any(file.is_converted for file in last):
            threads = min(available_threads(), 4)  # Each holds a partition's table in memory.
        elif isinstance(self._root, Path):
            threads = 1
        else:
            threads = 4 if callable((self._declared or {}).get(table)) else _REQUESTS_AT_ONCE
        found = [
            *map_ordered(lambda partition: self._files(table, partition), partitions[:-1], threads),
            last,
        ]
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
            try:
                with self._reading(table, partition):
                    declared = declared(dataset.folder)
            finally:
                if not is_globs(declared):  # The function may have read any file, and damage explains most.
                    self._checked(partition, [e for e in outputs if e.path not in RESERVED_OUTPUTS])
            if not is_globs(declared):
                with self._reading(table, partition):
                    rows = _as_arrow(declared)
                return [] if rows is None else [self._as_file(partition, rows)]
        files = self._checked(partition, table_files(outputs, table, declared))
        return [file for file in files if is_parquet(file.path.name) or _has_header(file)]

    def _dataset(self, partition: str) -> Dataset:
        try:
            dataset = self.stored.open(partition, self.stored.ledger(partition).current)
        except Damaged as error:
            raise self.damage(partition, str(error)) from None
        if dataset is None:
            raise self.damage(partition, f"its {MANIFEST} is missing.")
        return dataset

    def _checked(self, partition: str, entries: Sequence[OutputEntry]) -> list[TableFile]:
        folder = self._dataset(partition).folder
        files = [TableFile(partition, folder / entry.path, entry.size) for entry in entries]
        for file in files:
            try:
                size = file_info(file.path).size
            except FileNotFoundError:
                raise self.damage(partition, f"{file.path} is missing.") from None
            if size != file.size:
                raise self.damage(partition, f"{file.path} has {size:,} bytes, not {file.size:,}.")
        return files

    @contextmanager
    def _reading(self, table: str, partition: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.damage(partition, str(error)) from error
        except Exception as error:
            cause = explain(error) or f"{type(error).__name__}: {error}"
            raise TailraceError(
                f"{self.name} {partition}: the table {table} cannot be read: {cause}"
            ) from error

    def _as_file(self, partition: str, rows: Any) -> TableFile:
        """Kept as parquet, so that a year of partitions need not fit in memory."""
        import pyarrow.parquet as pq

        path = self._database.new_file(".parquet")
        pq.write_table(rows, path)
        return TableFile(partition, path, path.stat().st_size, is_converted=True)

    def damage(self, partition: str, cause: str) -> TailraceError:
        return TailraceError(
            f"{self.name} {partition} is damaged: {cause}\nRun that partition again with --force, or leave it"
            f" out with: WHERE partition <> {literal(partition)}"
        )


def _as_arrow(rows: Any) -> Any:
    """None if there is no table, or it has no columns."""
    import pyarrow as pa

    return None if rows is None or not (table := pa.table(rows)).num_columns else table


def _has_header(csv: TableFile) -> bool:
    """False for an empty file, such as pandas writes for a frame with no columns."""
    start = read_range(csv.path, 0, min(csv.size, 16)).removeprefix(codecs.BOM_UTF8)
    if csv.size < 16 and not start.strip():
        return False
    if start.startswith((b"\n", b"\r")):  # DuckDB would also take the header for a row.
        raise InputError(csv.path, "the header must come first, and this line is empty.", "line 1")
    return True
