"""Spans to TraceVAE's stores of trace graphs, and a reader of those stores."""

from tailrace.traces.analysis.results import Comparison, ServiceChange
from tailrace.traces.api import compare, csv_to_db, merge, merge_days, preprocess, score
from tailrace.traces.graphs.model import TraceGraph, TraceGraphNode, TraceGraphNodeFeatures, TraceGraphSpan
from tailrace.traces.options import TraceOptions
from tailrace.traces.store.reader import TraceStore

__all__ = [
    "Comparison",
    "ServiceChange",
    "TraceGraph",
    "TraceGraphNode",
    "TraceGraphNodeFeatures",
    "TraceGraphSpan",
    "TraceOptions",
    "TraceStore",
    "compare",
    "csv_to_db",
    "merge",
    "merge_days",
    "preprocess",
    "score",
]
