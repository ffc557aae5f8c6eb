"""Span tables, as CSV or parquet."""
