"""An index of ledgers, manifests and run records. The files are the truth, and each query catches up."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import Location, list_files, list_folders
from tailrace.sdk.threads import map_ordered
from tailrace.store import database
from tailrace.store.direct_reads import warning_if_unreadable
from tailrace.store.ledger import Ledger
from tailrace.store.manifest import Manifest
from tailrace.store.partition import LEDGERS
from tailrace.store.pointers import VERSIONS, list_pointers
from tailrace.store.run_records import RunRecord, read_record, records_folder, settle
from tailrace.store.versions import PartitionVersions

FileKey = tuple[str, int, str]  #: Path, size and stamp.
#: Says which partitions a query is about. Only their files are looked at, out of perhaps years of them.
Chooser = Callable[[str], bool]
_KEYS_PER_QUERY = 500


class Catalog:
    """Make one for each task at hand: the SQLite file may be deleted at any time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def partitions(self, feed: str, is_chosen: Chooser = bool) -> dict[str, tuple[Ledger, Manifest | None]]:
        """Each stored partition's ledger, and its current manifest if that can be read."""

        def read(partition: str) -> dict[str, Any]:
            versions = PartitionVersions(self._workspace, feed, partition)
            ledger = versions.repair()
            dataset = versions.open_readable(ledger.current)
            manifest = dataset.manifest.to_json() if dataset else None
            return {"partition": partition, "ledger": ledger.to_json(), "manifest": manifest}

        root, table = self._workspace.published / feed, database.partitions
        ledgers, pointers = _stamps(root / LEDGERS, is_chosen), list_pointers(root)
        names = [name for name in {*ledgers, *pointers, *list_folders(root / VERSIONS)} if is_chosen(name)]
        stamps = {name: f"{ledgers.get(name)} {pointers.get(name)}" for name in names if name.isprintable()}
        self._catch_up(table.c.partition, feed, stamps, read, is_chosen)
        return {
            row.partition: (
                Ledger.from_json(row.ledger, "the catalog"),
                Manifest.from_json(row.manifest, "the catalog") if row.manifest else None,
            )
            for row in self._rows(
                table.select().where(table.c.feed == feed), table.c.partition, sorted(stamps)
            )
        }

    def datasets(self, feed: str) -> dict[str, Manifest]:
        """Each partition's current manifest."""
        return {name: manifest for name, (_, manifest) in self.partitions(feed).items() if manifest}

    def runs(
        self,
        feed: str | None = None,
        *,
        partition: str | None = None,
        is_chosen: Chooser | None = None,
        dag_run: tuple[str, str] | None = None,
        states: Collection[str] | None = None,
        limit: int | None = None,
    ) -> list[RunRecord]:
        """Settled records, newest first. `dag_run` is the scheduler's labels; `states` are as recorded."""
        names = [feed] if feed else list(self._workspace.feeds)
        for name in names:
            self._refresh_runs(name)
        runs = database.runs.c
        query = (
            sa.select(runs.partition, runs.record).where(runs.feed.in_(names)).order_by(runs.started.desc())
        )
        if partition is not None:
            query = query.where(runs.partition == partition)
        if dag_run:
            query = query.where(runs.dag_id == dag_run[0], runs.dag_run_id == dag_run[1])
        if states is not None:
            query = query.where(runs.state.in_(states))
        with self._connect() as connection:
            rows = connection.execute(query.limit(limit)).all()
        texts = [text for name, text in rows if is_chosen is None or is_chosen(name)]
        return [settle(self._workspace, RunRecord.from_json(text, "the catalog")) for text in texts]

    def checksums(self, keys: Sequence[FileKey]) -> dict[FileKey, str]:
        table = database.checksums
        rows = self._rows(table.select(), table.c.path, [_storable(path) for path, _, _ in keys])
        return {(path, size, stamp): sha256 for path, size, stamp, sha256 in rows}

    def remember_checksums(self, hashed: Mapping[FileKey, str]) -> None:
        rows = [
            {"path": _storable(k[0]), "size": k[1], "stamp": k[2], "sha256": v} for k, v in hashed.items()
        ]
        self._upsert(database.checksums, rows)

    def forget(self, feeds: Collection[str]) -> None:
        """Leave no trace of these feeds, or of any file's name, also in the database's free pages."""
        with self._connect() as connection:
            for table in (database.partitions, database.runs):
                connection.execute(table.delete().where(table.c.feed.in_(feeds)))
            connection.execute(database.checksums.delete())
        with database.database_errors(self._engine), self._engine.connect() as connection:
            tables = "" if self._engine.name == "sqlite" else f" FULL {', '.join(database.metadata.tables)}"
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(f"VACUUM{tables}")

    def _rows(self, query: sa.Select[Any], key: sa.Column[str], values: Sequence[str]) -> list[Any]:
        batches = (
            values[start : start + _KEYS_PER_QUERY] for start in range(0, len(values), _KEYS_PER_QUERY)
        )
        with self._connect() as connection:
            return [row for batch in batches for row in connection.execute(query.where(key.in_(batch)))]

    def _refresh_runs(self, feed: str) -> None:
        def read(run_id: str) -> dict[str, Any] | None:
            record = read_record(self._workspace, run_id)
            indexed = {"id", "partition", "state", "started", "dag_id", "dag_run_id"}
            return {**record.model_dump(include=indexed), "record": record.to_json()} if record else None

        self._catch_up(database.runs.c.id, feed, _stamps(records_folder(self._workspace, feed)), read)

    def _catch_up(
        self,
        key: sa.Column[str],
        feed: str,
        stamps: Mapping[str, str],
        read: Callable[[str], dict[str, Any] | None],
        is_chosen: Chooser = bool,
    ) -> None:
        """Make a table's rows for one feed match the files, reading only those whose stamp changed."""

        def row_for(name: str) -> dict[str, Any] | None:
            row = None
            with warning_if_unreadable():
                row = read(name)
            return row and {**row, "feed": feed, "stamp": stamps[name]}

        table, mine = key.table, key.table.c.feed == feed
        with self._connect() as connection:
            known = dict(connection.execute(sa.select(key, table.c.stamp).where(mine)).all())
        known = {name: stamp for name, stamp in known.items() if name in stamps or is_chosen(name)}
        changed = [name for name, stamp in stamps.items() if known.get(name) != stamp]
        rows = dict(
            zip(changed, map_ordered(row_for, changed, threads=8 if len(changed) > 8 else 1), strict=True)
        )
        self._upsert(table, [row for row in rows.values() if row])
        if gone := [name for name in known if name not in stamps or rows.get(name, True) is None]:
            with self._connect() as connection:
                connection.execute(
                    table.delete().where(mine, key == sa.bindparam("gone")), [{"gone": n} for n in gone]
                )

    def _upsert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        if not rows:
            return
        dialect: Any = sqlite if self._engine.name == "sqlite" else postgresql
        insert = dialect.insert(table)
        others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
        # In one order, so that two processes cannot deadlock on each other's rows.
        rows.sort(key=lambda row: [row[column.name] for column in table.primary_key])
        with self._connect() as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=table.primary_key, set_=others), rows
            )

    @cached_property
    def _engine(self) -> sa.Engine:
        return database.open_database(self._workspace)

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with database.database_errors(self._engine), self._engine.begin() as connection:
            yield connection


def _stamps(folder: Location, is_chosen: Chooser = bool) -> dict[str, str]:
    """The JSON files of a folder, each with a value that changes when it does."""

    def is_wanted(name: str) -> bool:
        return name.endswith(".json") and name.isprintable() and is_chosen(name.removesuffix(".json"))

    if not isinstance(folder, Path):
        files = list_files(folder, recursive=False)
        found = {file.name: f"{file.stamp}/{file.size}" for file in files if is_wanted(file.name)}
    else:  # Years of files are listed at every query, and Path objects would triple the time.
        found = {}
        for entry in os.scandir(folder) if folder.is_dir() else ():
            if entry.name[0] != "." and is_wanted(entry.name):
                with suppress(FileNotFoundError):
                    found[entry.name] = f"{entry.stat().st_mtime_ns}/{entry.stat().st_size}/{entry.inode()}"
    return {name.removesuffix(".json"): stamp for name, stamp in found.items()}


def _storable(path: str) -> str:
    """A name that is not UTF-8 cannot be stored as it is. It then never matches, and is hashed again."""
    return path.encode(errors="backslashreplace").decode()
