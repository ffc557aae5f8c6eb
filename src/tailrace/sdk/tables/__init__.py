"""Readers of CSV and parquet tables. Most of these modules import pyarrow."""
