"""Exact word counts with DuckDB: words_duckdb.py CORPUS OUT.parquet"""

import sys

import duckdb
from words_rule import OTHER_SPACES

corpus, target = sys.argv[1:]
# DuckDB lower-cases one code point at a time, which is wrong for these two letters. Few distinct pieces have
# them, so the text is split and counted first, and Python lower-cases those pieces.
duckdb.create_function("python_lower", lambda piece: piece.lower(), ["VARCHAR"], "VARCHAR")
QUERY = """
    WITH pieces AS (
        SELECT piece, count(*) AS count
        FROM (SELECT unnest(string_split(regexp_replace(contents, $spaces, ' ', 'g'), ' ')) AS piece
              FROM read_parquet($files))
        GROUP BY piece
    )
    SELECT regexp_replace(if(regexp_matches(piece, '[Σİ]'), python_lower(piece), lower(piece)),
                          '[[:punct:]]', '', 'g') AS word,
           sum(count)::BIGINT AS count
    FROM pieces GROUP BY word HAVING word != ''
"""
values = {"files": f"{corpus}/*.parquet", "spaces": f"[{''.join(OTHER_SPACES)}]", "target": target}
duckdb.execute(f"COPY ({QUERY}) TO $target (FORMAT parquet)", values)
