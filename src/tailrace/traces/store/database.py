"""Open a store's SQLite file for reading only, and get its pickles."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tailrace.sdk import InputError, local_copy
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location, open_read
from tailrace.traces.layout import STORE_FILE
from tailrace.traces.store.queries import APPLICATION_ID, VERSION

MAX_GRAPH_BYTES = 512 << 20
# Snappy cannot shrink anything more than about 21 times.
_MAX_RATIO = 32


def store_file(path: Location) -> Location:
    """`path` is a store's folder, or the file in it."""
    if (path / STORE_FILE).is_file():
        return path / STORE_FILE
    if path.is_file():
        return path
    advice = " Name one store under processed/." if (path / "processed").is_dir() else ""
    raise InputError(path, f"not a store: there is no {STORE_FILE} here.{advice}")


class Database:
    def __init__(self, file: Location) -> None:
        self.file = file
        with open_read(file) as stream:
            if stream.read(16) != b"SQLite format 3\0":
                raise InputError(file, "not a store: this is no SQLite file.")
        with ExitStack() as stack, self.explained():
            local = stack.enter_context(local_copy(file)).resolve()
            # Even for reading, SQLite makes side files for a database in WAL mode unless it is immutable.
            mode = "mode=ro" if Path(f"{local}-wal").exists() else "immutable=1&mode=ro"
            connection = sqlite3.connect(f"{local.as_uri()}?{mode}", uri=True, check_same_thread=False)
            self.connection = stack.enter_context(closing(connection))
            self.count = self._count()
            self.has_tables = self._has_tables()
            #: Format 1 did not keep the spans' status.
            self.has_errors = self.has_tables and "errors" in self._tables()
            self.close = stack.pop_all().close

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(self.file, f"the store is damaged or cut short ({error}).") from None

    def _tables(self) -> set[str]:
        return {
            name for (name,) in self.connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    def _count(self) -> int:
        if "data" not in self._tables():
            raise InputError(self.file, "not a store: it has no table called data.")
        count, first, last = self.connection.execute(
            "SELECT count(*), min(key), max(key) FROM data"
        ).fetchone()
        if count and (first, last) != (0, count - 1):
            raise InputError(self.file, f"the store is damaged: its keys do not run from 0 to {count - 1}.")
        return count

    def _has_tables(self) -> bool:
        application, version = (
            self.connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        )
        if application == APPLICATION_ID and version > VERSION:
            raise InputError(self.file, f"store format {version} is newer than {VERSION}. Upgrade Tailrace.")
        return application == APPLICATION_ID and {"graphs", "edges", "operations"} <= self._tables()

    def pickle(self, key: int) -> bytes:
        import cramjam

        with self.explained():
            row = self.connection.execute("SELECT value FROM data WHERE key = ?", (key,)).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise self.fault(key, "is missing")
        try:
            size = cramjam.snappy.decompress_raw_len(row[0])
            if size > _MAX_RATIO * len(row[0]):
                raise self.fault(key, "is damaged (it claims an impossible size)")
            if size > MAX_GRAPH_BYTES:
                raise self.fault(key, f"is larger than {format_size(MAX_GRAPH_BYTES)}, the limit")
            return bytes(cramjam.snappy.decompress_raw(row[0]))
        except cramjam.DecompressionError as error:
            raise self.fault(key, f"is damaged ({error})") from None

    def failed_spans(self, keys: range) -> list[tuple[int, int, int]]:
        """The graph's key, the node id and the span id of each span in these graphs that failed."""
        if not self.has_errors:
            return []
        query = "SELECT key, node_id, span_id FROM errors WHERE key >= ? AND key < ?"
        with self.explained():
            rows = self.connection.execute(query, (keys.start, keys.stop)).fetchall()
        if not all(type(value) is int for row in rows for value in row):
            raise InputError(self.file, "the table errors is damaged.")
        return rows

    def fault(self, key: int, cause: object) -> InputError:
        return InputError(self.file, f"the graph {cause}.", f"key {key}")
