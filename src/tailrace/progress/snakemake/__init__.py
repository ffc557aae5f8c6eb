"""Snakemake as a source: `parser` reads a log into a `run`, `jobs` arranges it, and `log` follows files."""
