"""Spans to TraceVAE's stores of trace graphs, and a reader of those stores."""

from tailrace.traces.api import csv_to_db, merge, preprocess
from tailrace.traces.graphs.model import TraceGraph, TraceGraphNode, TraceGraphNodeFeatures, TraceGraphSpan
from tailrace.traces.options import TraceOptions
from tailrace.traces.store.reader import TraceStore

__all__ = [
    "TraceGraph",
    "TraceGraphNode",
    "TraceGraphNodeFeatures",
    "TraceGraphSpan",
    "TraceOptions",
    "TraceStore",
    "csv_to_db",
    "merge",
    "preprocess",
]
