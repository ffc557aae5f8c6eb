"""SQL over the current version of every partition, on DuckDB. `tailrace.query` is the way in."""
