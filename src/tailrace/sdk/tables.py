"""Read CSV and parquet tables. This imports pyarrow."""

from tailrace.core.reading.csv_layout import column_key, find_layout
from tailrace.core.reading.rows import Source
from tailrace.core.reading.tables import Problems, Rows, TableFile, is_parquet, open_parquet, open_table

__all__ = [
    "Problems",
    "Rows",
    "Source",
    "TableFile",
    "column_key",
    "find_layout",
    "is_parquet",
    "open_parquet",
    "open_table",
]
