"""Side files that name the anomalous traces."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, last_by, records
from tailrace.sdk.arrow import number_pairs, to_numpy
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.cells import bare
from tailrace.sdk.tables.files import Rows, open_table
from tailrace.traces.layout import DROP, LATENCY, NORMAL
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.span_ids import TRACE_BYTES, format_trace_id
from tailrace.traces.readers.tables.mapped import read_ids
from tailrace.traces.spans import trace_hash

LABELLED = np.dtype([("trace_high", "i8"), ("trace_low", "i8"), ("label", "u1")])

_SPELLINGS = {"normal": NORMAL, "drop": DROP, "structure": DROP, "latency": LATENCY}
_SPELLINGS |= {form.format(label): label for label in (NORMAL, DROP, LATENCY) for form in ("{}", "{}.0")}
_HALVES = ["traceIdHigh", "traceIdLow"]


class Labels:
    """`missed` says which of the labelled anomalies `apply` has not met."""

    def __init__(self, paths: Sequence[Location], options: TraceOptions) -> None:
        labelled = _read_labels(paths, options)
        hashes = trace_hash(labelled)
        order = np.argsort(hashes)
        self._labelled, self._hashes = labelled[order], hashes[order]
        self.missed = self._labelled["label"] != NORMAL

    def apply(self, spans: Array) -> None:
        if not len(self.missed):
            return
        places = np.searchsorted(self._hashes, trace_hash(spans)) % len(self.missed)
        found = self._labelled.take(places)
        named = (found["trace_high"] == spans["trace_high"]) & (found["trace_low"] == spans["trace_low"])
        spans["label"][named] = found["label"][named]
        self.missed[places[named]] = False


def _read_labels(paths: Sequence[Location], options: TraceOptions) -> Array:
    """One LABELLED record for each trace."""
    labelled = np.zeros(0, LABELLED)
    form = (options.column_map or {}).get("ids", "hex")
    for path in paths:
        table = open_table(path, ["traceId", "label", *_HALVES], encoding=options.encoding)
        id_columns = _HALVES if table.has(_HALVES[0]) else ["traceId"]
        labelled = np.concatenate(
            [labelled, *(_convert(rows, form) for rows in table.batches([*id_columns, "label"]))]
        )
        traces, count = number_pairs(labelled["trace_high"], labelled["trace_low"])
        distinct = labelled[last_by(traces, count)]
        for high, low, _ in labelled[labelled["label"] != distinct["label"][traces]][:1].tolist():
            raise InputError(
                path, "it has two different labels. Keep one.", f"trace {format_trace_id(high, low)}"
            )
        labelled = distinct
    return labelled


def _convert(rows: Rows, form: str) -> Array:
    labels = [_SPELLINGS.get(bare(text).lower()) for text in rows.text("label").to_pylist()]
    rows.refuse([label is None for label in labels], "label", "is not drop, latency or normal")
    high, low = (
        read_ids(rows, "traceId", form, TRACE_BYTES).T
        if "traceId" in rows.columns
        else (to_numpy(rows.ids(c)) for c in _HALVES)
    )
    return records(LABELLED, len(rows), trace_high=high, trace_low=low, label=labels)
