"""A query over every day's files in DuckDB alone: query_duckdb.py FEED_FOLDER GLOB SQL OUTPUT.

The SQL has {} in place of the table.
"""

import sys

import duckdb

folder, files, sql, output = sys.argv[1:]
depth = files.count("/") + 2
table = f"(SELECT parse_path(filename)[-{depth}] AS partition, * FROM read_parquet('{folder}/2*/{files}'))"
duckdb.execute(f"COPY ({sql.format(table)}) TO '{output}'")
