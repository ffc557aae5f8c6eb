"""The SQL that reads a table's files as one, with their columns united by name."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tailrace.sql.database import Database, literal
from tailrace.sql.pruning import PARTITION
from tailrace.sql.tables import TableFile, is_parquet

_FILE = "__tailrace_file"
# Types are judged from every row. Nothing else is guessed, since a wrong guess silently drops rows, swaps
# day and month, or turns the country NO into false.
_CSV = (
    "header = true, skip = 0, comment = '', quote = '\"', escape = '\"', sample_size = -1,"
    " dateformat = '%Y-%m-%d', auto_type_candidates = ['BIGINT', 'HUGEINT', 'DOUBLE', 'DATE',"
    " 'TIMESTAMP', 'TIMESTAMPTZ']"
)


def scan(database: Database, files: Sequence[TableFile]) -> str:
    """A SELECT of the files' rows. DuckDB renames a file's own column `partition` to `partition_1`."""
    by_reader = defaultdict(list)
    for file in files:
        by_reader[_reader(file.path.name)].append(file)
    selects = []
    for (function, *options), group in by_reader.items():
        addresses = [_address(database, file) for file in group]
        patterns = ", ".join(literal(glob.escape(address)) for address in addresses)
        partitions = ", ".join(
            f"{literal(a)}: {literal(f.partition)}" for a, f in zip(addresses, group, strict=True)
        )
        options += ["union_by_name = true", "hive_partitioning = false", f"filename = '{_FILE}'"]
        selects.append(
            f"FROM (SELECT MAP {{{partitions}}}[{_FILE}] AS {PARTITION}, * EXCLUDE ({_FILE})"
            f" FROM {function}([{patterns}], {', '.join(options)}))"
        )
    return " UNION ALL BY NAME ".join(selects)


def _reader(name: str) -> tuple[str, ...]:
    if is_parquet(name):
        return ("read_parquet",)
    delimiter = "\t" if re.search(r"\.tsv(\.gz|\.zst)?$", name, re.IGNORECASE) else ","
    return "read_csv", f"delim = '{delimiter}'", _CSV


def _address(database: Database, file: TableFile) -> str:
    if isinstance(file.path, Path):
        return str(file.path)
    from tailrace.sql.remote import remote_address

    return remote_address(database, file)
