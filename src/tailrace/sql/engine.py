"""Runs a query: makes a view for each table that it names, and keeps its result in a table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import duckdb

from tailrace.config.workspace import Workspace
from tailrace.plan.broken_feeds import feed_to_read
from tailrace.sdk.errors import TailraceError, TransientError, UsageError, shown
from tailrace.sdk.storage.locations import list_folders
from tailrace.sql.completeness import check_complete, possible_partitions
from tailrace.sql.database import Database, identifier, open_database
from tailrace.sql.partitions import scan_partitions
from tailrace.sql.pruning import Pruner
from tailrace.sql.results import RESULT, Result
from tailrace.sql.scans import no_rows, scan
from tailrace.sql.statement import Statement, TableName
from tailrace.sql.tables import FeedTables, TableFile
from tailrace.store.partition import list_stored
from tailrace.store.tables import PARTITIONS, is_parquet

_NAMES_IN_MESSAGE = 20
_UNKNOWN_TABLE = re.compile(r'Catalog Error: Table with name "?(.*?)"? does not exist')


@contextmanager
def run_query(workspace: Workspace, sql: str, *, partial: bool = False) -> Iterator[Result]:
    """With no SQL, the result is the list of tables."""
    if re.search("[\0\ud800-\udfff]", sql):
        raise UsageError("the query is not UTF-8 text.")
    with open_database(workspace.settings.timezone) as database:
        query = _Query(database, workspace)
        try:
            query.run(sql, partial)
            yield Result(database)
        except duckdb.Error as error:
            raise query.explained(error) from None


class _Query:
    def __init__(self, database: Database, workspace: Workspace) -> None:
        self._database, self._workspace = database, workspace
        self._feeds: dict[str, FeedTables] = {}
        self._files: dict[TableName, list[TableFile]] = {}

    def run(self, sql: str, partial: bool) -> None:
        statement = Statement(self._database, sql) if sql.strip() else None
        if statement is None or statement.is_show_tables():
            self._list_tables()
            return
        # Tables of partitions come first, since a filter on another table may read them.
        feeds: dict[TableName, FeedTables] = {}
        for name in statement.table_names():
            feed = self._feed(name.feed)
            if feed and name.table == PARTITIONS:
                self._define(name, scan_partitions(self._database, self._workspace, feed.feed))
            elif feed and feed.may_have(name.table):
                feeds[name] = feed
        pruner = Pruner(self._database, statement.tree)
        selected: dict[FeedTables, set[str]] = defaultdict(set)
        needed: dict[TableName, list[str]] = {}
        for name, feed in feeds.items():
            selected[feed] |= set(pruner.needed(name, possible_partitions(self._workspace, feed.feed)))
            needed[name] = pruner.needed(name, feed.partitions)
            self._files[name] = feed.files(name.table, needed[name])
        # The partitions' states are worked out while DuckDB reads.
        with ThreadPoolExecutor(1) as pool:
            checked = pool.submit(check_complete, self._workspace, selected, partial)
            try:
                self._answer(sql, feeds, needed)
            finally:
                checked.result()
        for name, feed in feeds.items():
            if not set(pruner.needed(name, feed.partitions)) <= set(needed[name]):
                raise TransientError("the date changed while the query's days were read. Run it again.")

    def _answer(
        self, sql: str, feeds: dict[TableName, FeedTables], needed: dict[TableName, list[str]]
    ) -> None:
        for name in feeds:
            self._define_table(name, sample_count=0 if self._files[name] else 1)
        try:
            self._database.connection.sql(sql).to_table(RESULT)
        except duckdb.BinderException:
            # It may name a column that only other partitions have.
            for name, feed in feeds.items():
                if needed[name] != feed.partitions:
                    self._define_table(name, sample_count=2)
            self._database.connection.sql(sql).to_table(RESULT)

    def _list_tables(self) -> None:
        self._database.run(f"CREATE TABLE {RESULT} (name VARCHAR, partitions BIGINT)")
        for feed in self._all_feeds():
            insert = f"INSERT INTO {RESULT} SELECT unnest(?::VARCHAR[]), ?"
            self._database.run(insert, [_written_names(feed), len(feed.partitions)])

    def _define_table(self, name: TableName, sample_count: int) -> None:
        """Samples are other partitions, which lend their columns and no rows."""
        selects = [scan(self._database, self._files[name])] if self._files[name] else []
        samples = zip(range(sample_count), self._feeds[name.feed].samples(name.table), strict=False)
        for _, files in samples:
            # A column that is there keeps its type, or a sample's floats would round its whole numbers.
            there = {column.lower() for select in selects for column in self._database.column_types(select)}
            types = self._database.column_types(scan(self._database, files))
            if lent := {column: kind for column, kind in types.items() if column.lower() not in there}:
                selects.append(no_rows(lent))
        if selects:
            self._define(name, " UNION ALL BY NAME ".join(selects))

    def _define(self, name: TableName, select: str) -> None:
        schema = f"memory.{identifier(name.feed)}"
        self._database.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        self._database.run(f"CREATE OR REPLACE VIEW {schema}.{identifier(name.table)} AS {select}")

    def _feed(self, name: str) -> FeedTables | None:
        """By its name in lower case. Raises if there is such a feed, and nothing of it can be read."""
        if name not in self._feeds and (exact := self._exact_name(name)):
            feed = feed_to_read(self._workspace, exact) or self._workspace.feed(exact)
            self._feeds[name] = FeedTables(self._database, self._workspace, feed)
        return self._feeds.get(name)

    def _exact_name(self, name: str) -> str | None:
        feeds = self._workspace.feeds
        if name in feeds:  # This comes first, since listing the feeds imports every pipeline.
            return name
        if exact := next((known for known in self._feed_names() if known.lower() == name), None):
            return exact
        if problems := [problem.message for problem in feeds.problems if problem.name.lower() == name]:
            raise UsageError(problems[0])
        return None

    def _feed_names(self) -> list[str]:
        """The feeds that can be used, and then those that have only their datasets."""
        feeds, published = self._workspace.feeds, self._workspace.published
        others = (name for name in list_folders(published) if name[0] != "." and name not in feeds)
        return [*feeds, *(name for name in others if list_stored(published / name))]

    def _all_feeds(self) -> list[FeedTables]:
        found = []
        for name in dict.fromkeys(map(str.lower, self._feed_names())):
            with suppress(UsageError):  # A query that names this feed gets the error.
                found.append(self._feed(name))
        return list(filter(None, found))

    def explained(self, error: duckdb.Error) -> TailraceError:
        message = str(error).strip()
        if unknown := _UNKNOWN_TABLE.match(message):
            first_line = f"no published dataset has a table called {shown(unknown[1])}."
            return UsageError("\n".join([first_line, *self._listing()]))
        for name, files in self._files.items():
            for file in files:
                if str(file.path) in message or f"/{file.partition}/{file.path.name}" in message:
                    return _unreadable(self._feeds[name.feed], file, error)
        is_the_query = isinstance(error, duckdb.ProgrammingError | duckdb.DataError)
        return UsageError(message) if is_the_query else TailraceError(message)

    def _listing(self) -> Iterator[str]:
        offered = [names for feed in self._all_feeds() if (names := _written_names(feed))]
        yield "The tables are:" if offered else "There are no tables yet, since nothing has been published."
        for names in offered:
            more = ["and more, which `tailrace query` lists"] if names[_NAMES_IN_MESSAGE:] else []
            yield "  " + ", ".join(names[:_NAMES_IN_MESSAGE] + more)


def _unreadable(feed: FeedTables, file: TableFile, error: duckdb.Error) -> TailraceError:
    lines = [line[:400] for line in str(error).splitlines() if line]
    if is_parquet(file.path.name) and not isinstance(error, duckdb.ConversionException):
        return feed.damage(file.partition, lines[0])
    # The pipeline may well have written it so. DuckDB's further lines advise options that are ours to set.
    cause = (
        "not UTF-8 CSV with a header and rows of one length."
        if "sniffing" in lines[0]
        else " ".join(lines[:3])
    )
    return TailraceError(f"{feed.name} {file.partition}: {file.path}: {cause}")


def _written_names(feed: FeedTables) -> list[str]:
    """Its tables, as a query must write them."""
    pairs = ((feed.name, table) for table in feed.names())
    return [".".join(name if name.isidentifier() else identifier(name) for name in pair) for pair in pairs]
