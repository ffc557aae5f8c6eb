"""Spans to TraceVAE's stores of trace graphs."""

from tailrace.traces.conversion import csv_to_db, preprocess
from tailrace.traces.options import TraceOptions

__all__ = ["TraceOptions", "csv_to_db", "preprocess"]
