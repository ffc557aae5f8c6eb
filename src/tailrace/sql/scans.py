"""The SQL that reads a table's files as one, with their columns united by name.

DuckDB unites whole numbers and fractions as floats, which rounds long ids. A column that this would change
is read as text, and becomes a whole number again if all of its values are whole.
"""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tailrace.sql.database import Database, identifier, literal
from tailrace.sql.pruning import PARTITION
from tailrace.sql.tables import TableFile
from tailrace.store.tables import is_parquet

_FILE, _ORIGIN = "__tailrace_file", "__tailrace_partition"
# Types are judged from every row. Nothing else is guessed, since a wrong guess silently drops rows, swaps
# day and month, or turns the country NO into false.
_CSV = (
    "header = true, skip = 0, comment = '', quote = '\"', escape = '\"', sample_size = -1,"
    " dateformat = '%Y-%m-%d', auto_type_candidates = ['BIGINT', 'HUGEINT', 'DOUBLE', 'DATE',"
    " 'TIMESTAMP', 'TIMESTAMPTZ'], union_by_name = true"
)
_COLUMN = "(name, type, repetition_type, num_children, converted_type, logical_type, scale, precision)"
_WHOLE_NUMBER = literal(r"\s*[-+]?\d+(\.0*)?\s*")
_FRACTION = literal(r"\.\d*[1-9]\d*\s*$")


@dataclass(frozen=True)
class _Group:
    """Files that one call reads: CSV with one delimiter, or parquet with one schema."""

    partitions: Mapping[str, str]  #: By each file's address.
    delimiter: str | None
    has_file_index: bool  #: DuckDB's own column of that name is there, and no column of the files hides it.

    def select(self, *options: str) -> str:
        read = f"read_parquet({_patterns(self.partitions)}"
        if self.delimiter:
            read = f"read_csv({_patterns(self.partitions)}, delim = '{self.delimiter}', {_CSV}"
        read = ", ".join([read, "hive_partitioning = false", *options])
        if self.has_file_index:  # A look-up by the file's name takes a third of a simple query's time.
            names = ", ".join(map(literal, self.partitions.values()))
            return f"SELECT [{names}][file_index::BIGINT + 1] AS {_ORIGIN}, * FROM {read})"
        by_file = ", ".join(f"{literal(file)}: {literal(name)}" for file, name in self.partitions.items())
        read += f", filename = '{_FILE}')"
        return f"SELECT MAP {{{by_file}}}[{_FILE}] AS {_ORIGIN}, * EXCLUDE ({_FILE}) FROM {read}"

    def select_with_text(self, database: Database, columns: Collection[str]) -> str:
        """The rows, with these columns, which are named in lower case, as text."""
        names = [name for name in database.column_types(self.select()) if name.lower() in columns]
        if self.delimiter and names:
            types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
            return self.select(f"types = {{{types}}}")
        return _with_casts(self.select(), names, "VARCHAR")


def scan(database: Database, files: Sequence[TableFile]) -> str:
    """A SELECT of the files' rows. DuckDB renames a file's own column `partition` to `partition_1`."""
    groups = _groups(database, {_address(database, file): file.partition for file in files})
    select = " UNION ALL BY NAME ".join(group.select() for group in groups)
    if groups[1:] or groups[0].delimiter:
        select = _without_rounding(database, groups, select)
    return f"FROM (SELECT {_ORIGIN} AS {PARTITION}, * EXCLUDE ({_ORIGIN}) FROM ({select}))"


def _groups(database: Database, partitions: Mapping[str, str]) -> list[_Group]:
    schemas = {}
    if (parquet := list(filter(is_parquet, partitions)))[1:]:
        found = database.run(
            f"SELECT file_name, list({_COLUMN} ORDER BY column_id)::VARCHAR,"
            f" bool_and(lower(name) <> 'file_index') FROM parquet_schema({_patterns(parquet)}) GROUP BY 1"
        )
        schemas = {address: (schema, has_file_index) for address, schema, has_file_index in found}
    groups: dict[tuple[str | None, str, bool], dict[str, str]] = defaultdict(dict)
    for address, partition in partitions.items():
        is_tsv = re.search(r"\.tsv(\.gz|\.zst)?$", address, re.IGNORECASE)
        delimiter = None if is_parquet(address) else "\t" if is_tsv else ","
        schema, has_file_index = schemas.get(address, ("" if delimiter else address, False))
        groups[delimiter, schema, has_file_index][address] = partition
    return [_Group(group, delimiter, has_index) for (delimiter, _, has_index), group in groups.items()]


def _without_rounding(database: Database, groups: Sequence[_Group], select: str) -> str:
    united = database.column_types(select)
    floats = {name.lower(): kind for name, kind in united.items() if re.search("FLOAT|DOUBLE", kind)}
    rounded = {name for group in groups if floats for name in _rounded_columns(database, group, floats)}
    if not rounded:
        return select
    select = " UNION ALL BY NAME ".join(group.select_with_text(database, rounded) for group in groups)
    is_not_whole = (
        "{0} IS NOT NULL AND (regexp_matches({0}, {1})"
        " OR coalesce(try_cast({0} AS HUGEINT)::DOUBLE <> try_cast({0} AS DOUBLE), true))"
    )
    tests = {
        name: is_not_whole.format(identifier(name), _FRACTION) for name in united if name.lower() in rounded
    }
    return _with_casts(select, tests.keys() - _met_by_any_row(database, select, tests), "HUGEINT")


def _with_casts(select: str, columns: Collection[str], kind: str) -> str:
    casts = ", ".join(f"{column}::{kind} AS {column}" for column in map(identifier, columns))
    return f"SELECT * REPLACE ({casts}) FROM ({select})" if casts else select


def _rounded_columns(database: Database, group: _Group, floats: dict[str, str]) -> set[str]:
    """The columns in which a value of these files would change if it became a float of the given type."""
    select = group.select("all_varchar = true") if group.delimiter else group.select()
    tests = {}
    for name, own in database.column_types(select).items():
        column, kind = identifier(name), floats.get(name.lower(), own)
        if kind != own and group.delimiter:
            changes = f"try_cast(try_cast({column} AS {kind}) AS HUGEINT) <> try_cast({column} AS HUGEINT)"
            tests[name.lower()] = (
                f"regexp_full_match({column}, {_WHOLE_NUMBER}) AND coalesce({changes}, true)"
            )
        elif kind != own and re.search("INT|DECIMAL", own):
            tests[name.lower()] = f"try_cast({column}::{kind} AS {own}) IS DISTINCT FROM {column}"
    return _met_by_any_row(database, select, tests)


def _met_by_any_row(database: Database, select: str, tests: dict[str, str]) -> set[str]:
    if not tests:
        return set()
    (answers,) = database.run(
        f"SELECT {', '.join(f'bool_or({test})' for test in tests.values())} FROM ({select})"
    )
    return {name for name, is_met in zip(tests, answers, strict=True) if is_met}


def no_rows(types: dict[str, str]) -> str:
    """A SELECT of columns with these names and types, and no rows."""
    columns = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in types.items())
    return f"(SELECT {columns} WHERE false)"


def _patterns(addresses: Iterable[str]) -> str:
    return f"[{', '.join(literal(glob.escape(address)) for address in addresses)}]"


def _address(database: Database, file: TableFile) -> str:
    if isinstance(file.path, Path):
        return str(file.path)
    from tailrace.sql.remote import remote_address

    return remote_address(database, file)
