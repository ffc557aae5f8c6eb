"""An index of manifests and run records. The files are the truth, and each query catches up with them."""

from __future__ import annotations

import errno
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tailrace.core.workspace.catalog import schema
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Ledger
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.publishing import LEDGERS, PartitionVersions, list_current
from tailrace.core.workspace.runs import RunRecord, read_record, records_folder, settle
from tailrace.sdk.errors import InputError, TransientError
from tailrace.sdk.partitions import choose_partitions
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.threads import map_ordered

log = logging.getLogger(__name__)

FileKey = tuple[str, int, str]  #: Path, size and stamp.
#: Says which partitions a query is about. Only their files are looked at, out of perhaps years of them.
Chooser = Callable[[str], bool]
_KEYS_PER_QUERY = 500


class Catalog:
    """Make one for each task at hand: the SQLite file may be deleted at any time.

    `pipeline` is a feed's name.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._engine = schema.engine_for(workspace.settings.catalog, workspace.home)
        self._is_migrated = False

    def datasets(
        self,
        pipeline: str,
        between: tuple[str, str] | None = None,
        *,
        undated: bool = False,
        stamps: Mapping[str, str] | None = None,
    ) -> dict[str, Manifest]:
        """Each partition's current manifest; or only those `between` two names, or not named like a day.

        A caller that has just called `list_current` can pass on its `stamps`.
        """
        self._refresh_datasets(pipeline, choose_partitions(between, undated), stamps)
        rows = self._by_partition(schema.datasets.c.manifest, pipeline, between, undated)
        return {name: Manifest.from_json(text, "the catalog") for name, text in rows}

    def ledgers(
        self, pipeline: str, between: tuple[str, str] | None = None, *, undated: bool = False
    ) -> dict[str, Ledger]:
        self._refresh_ledgers(pipeline, choose_partitions(between, undated))
        rows = self._by_partition(schema.ledgers.c.ledger, pipeline, between, undated)
        return {name: Ledger.from_json(text, "the catalog") for name, text in rows}

    def _by_partition(
        self, column: sa.Column[str], pipeline: str, between: tuple[str, str] | None, undated: bool
    ) -> list[tuple[Any, ...]]:
        table = column.table.c
        chosen = _partitions(table.partition, between, undated)
        with self._connect() as connection:
            rows = connection.execute(
                sa.select(table.partition, column).where(table.pipeline == pipeline, chosen)
            )
            is_chosen = choose_partitions(between, undated)
            return sorted(tuple(row) for row in rows if is_chosen(row[0]))

    def runs(
        self,
        pipeline: str | None = None,
        *,
        partition: str | None = None,
        between: tuple[str, str] | None = None,
        undated: bool = False,
        dag_run: tuple[str, str] | None = None,
        states: Collection[str] | None = None,
        limit: int | None = None,
    ) -> list[RunRecord]:
        """Settled records, newest first. `dag_run` is a DAG's id and a run's; `states` are as recorded."""
        names = [pipeline] if pipeline else list(self._workspace.feeds)
        for name in names:
            self._refresh_runs(name)
        runs = schema.runs.c
        query = sa.select(runs.record).where(runs.pipeline.in_(names)).order_by(runs.started.desc())
        if partition is not None:
            query = query.where(runs.partition == partition)
        query = query.where(_partitions(runs.partition, between, undated))
        if dag_run:
            query = query.where(runs.dag_id == dag_run[0], runs.dag_run_id == dag_run[1])
        if states is not None:
            query = query.where(runs.state.in_(states))
        with self._connect() as connection:
            texts = connection.scalars(query.limit(limit)).all()
        return [settle(self._workspace, RunRecord.from_json(text, "the catalog")) for text in texts]

    def refresh(self, pipeline: str) -> None:
        self._refresh_datasets(pipeline)
        self._refresh_ledgers(pipeline)
        self._refresh_runs(pipeline)

    def checksums(self, keys: Sequence[FileKey]) -> dict[FileKey, str]:
        table, found = schema.checksums, {}
        with self._connect() as connection:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                paths = [_storable(path) for path, _, _ in keys[start : start + _KEYS_PER_QUERY]]
                for path, size, stamp, sha256 in connection.execute(
                    table.select().where(table.c.path.in_(paths))
                ):
                    found[path, size, stamp] = sha256
        return found

    def remember_checksums(self, hashed: Mapping[FileKey, str]) -> None:
        rows = [
            {"path": _storable(k[0]), "size": k[1], "stamp": k[2], "sha256": v} for k, v in hashed.items()
        ]
        self._upsert(schema.checksums, rows)

    def _refresh_datasets(
        self, pipeline: str, is_chosen: Chooser = bool, stamps: Mapping[str, str] | None = None
    ) -> None:
        def read(partition: str) -> dict[str, Any] | None:
            dataset = PartitionVersions(self._workspace.published, pipeline, partition).current()
            return {"partition": partition, "manifest": dataset.manifest.to_json()} if dataset else None

        stamps = list_current(self._workspace.published / pipeline, is_chosen) if stamps is None else stamps
        self._catch_up(schema.datasets.c.partition, pipeline, stamps, read, is_chosen)

    def _refresh_runs(self, pipeline: str) -> None:
        def read(run_id: str) -> dict[str, Any] | None:
            record = read_record(self._workspace, run_id)
            indexed = {"id", "partition", "state", "started", "dag_id", "dag_run_id"}
            return {**record.model_dump(include=indexed), "record": record.to_json()} if record else None

        self._catch_up(schema.runs.c.id, pipeline, _stamps(records_folder(self._workspace, pipeline)), read)

    def _refresh_ledgers(self, pipeline: str, is_chosen: Chooser = bool) -> None:
        def read(partition: str) -> dict[str, Any]:
            ledger = PartitionVersions(self._workspace.published, pipeline, partition).ledger()
            return {"partition": partition, "ledger": ledger.to_json()}

        stamps = _stamps(self._workspace.published / pipeline / LEDGERS, is_chosen)
        self._catch_up(schema.ledgers.c.partition, pipeline, stamps, read, is_chosen)

    def _catch_up(
        self,
        key: sa.Column[str],
        pipeline: str,
        stamps: Mapping[str, str],
        read: Callable[[str], dict[str, Any] | None],
        is_chosen: Chooser = bool,
    ) -> None:
        """Make a table's rows for one pipeline match the files, reading only those whose stamp changed."""

        def row_for(name: str) -> dict[str, Any] | None:
            try:
                row = read(name)
            except (InputError, OSError) as error:  # One damaged file must not hide all the others.
                if isinstance(error, OSError) and error.errno not in (errno.ELOOP, errno.EISDIR):
                    raise
                log.warning("%s", error)
                return None
            return row and {**row, "pipeline": pipeline, "stamp": stamps[name]}

        table, mine = key.table, key.table.c.pipeline == pipeline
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

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            if not self._is_migrated:
                schema.migrate(self._engine)
                self._is_migrated = True
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            is_damaged = getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            advice = " It is only an index, so delete it, and it is rebuilt." if is_damaged else ""
            raise TransientError(f"the catalog {self._engine.url} failed: {error.orig}.{advice}") from None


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


def _partitions(
    name: sa.Column[str], between: tuple[str, str] | None, undated: bool
) -> sa.ColumnElement[bool]:
    if undated:  # With the ends of months, which `as_day` has to judge.
        return ~name.regexp_match(r"^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])$")
    return name.between(*between) if between else sa.true()


def _storable(path: str) -> str:
    """A name that is not UTF-8 cannot be stored as it is. It then never matches, and is hashed again."""
    return path.encode(errors="backslashreplace").decode()
