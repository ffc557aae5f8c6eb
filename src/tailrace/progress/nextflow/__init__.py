"""Nextflow: `records` reads a log into a `run`, `parser` describes it, and `log` is the source."""
