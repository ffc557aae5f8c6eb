"""A word's count on each day, as one would write it by hand: query_duckdb.py FEED_FOLDER WORD OUTPUT."""

import sys

import duckdb

folder, word, output = sys.argv[1:]
duckdb.execute(f"""
    COPY (
        SELECT parse_path(filename)[-2] AS partition, count
        FROM read_parquet('{folder}/2*/words.parquet') WHERE word = '{word}' ORDER BY partition
    ) TO '{output}'
""")
