"""Decide each span's store or the reason to set it aside, and build the stores' graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import NONE, Array, follow, lowest_by, records
from tailrace.sdk.arrow import find_pairs
from tailrace.traces.graphs.forest import GRAPH, NODE_SPAN, Forest, SpanTrees, add_latencies, merge_trees
from tailrace.traces.graphs.linking import link_spans
from tailrace.traces.graphs.repair import find_short_ids, repair_traces
from tailrace.traces.graphs.splitting import Splitter
from tailrace.traces.ids.vocabulary import Vocabulary
from tailrace.traces.layout import DROP, LATENCY, NORMAL, TEST, UNSPLIT
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import (
    CYCLE,
    DATABASE_ROW,
    DUPLICATE,
    FAILED,
    MERGED_AWAY,
    MIXED_LABELS,
    NO_START,
    ORPHAN,
    STORED,
    TOO_LARGE,
    TOO_SMALL,
    UNKNOWN_OPERATION,
    ZIPKIN,
    bucket_of,
)


class GraphBuilder:
    """Takes all the spans of some traces, each trace's in input order, and changes them in place.

    Once the forest of every store has been taken, `fates` says what became of each span.
    """

    def __init__(
        self, spans: Array, vocabulary: Vocabulary, splitter: Splitter, options: TraceOptions
    ) -> None:
        self._spans, self._options = spans, options
        self._traces, self._trace_count = repair_traces(
            spans, vocabulary.names, vocabulary.codes.__getitem__, join_short_ids=options.join_short_ids
        )
        self._services = vocabulary.service_ids[spans["name"]]
        self._operations = vocabulary.operation_ids[spans["name"]]
        flags, is_database = np.ascontiguousarray(spans["flags"]), np.ascontiguousarray(spans["is_database"])
        self._has_zipkin = bool((flags & ZIPKIN).any())
        tests = [flags & MERGED_AWAY != 0, is_database, self._operations == NONE]
        self.fates = np.select(tests, [DUPLICATE, DATABASE_ROW, UNKNOWN_OPERATION], STORED)
        self._is_dropped = self.fates != STORED
        self.counts: Counter[str] = Counter()
        #: For each number of nodes, the spans in graphs of that size, whether they are stored or not.
        self.spans_by_size: Counter[int] = Counter()
        self.counts["short_ids"] = 0 if options.join_short_ids else len(find_short_ids(spans)[0])
        starts = self._lowest(spans["start"], ~is_database)
        has_no_start = spans["start"] == NO_START
        self.counts["untimed"] = int(np.sum((has_no_start | np.isnan(spans["duration"])) & ~self._is_dropped))
        spans["start"][has_no_start] = np.where(starts < NO_START, starts, 0)[has_no_start]
        self._stores, self._trace_stores = self._assign_stores(splitter, starts)

    def _lowest(self, values: Array, mask: Array) -> Array:
        """For each span, the lowest value among its trace's spans where `mask` is true."""
        return lowest_by(self._traces[mask], values[mask], self._trace_count)[self._traces]

    def _assign_stores(self, splitter: Splitter, trace_starts: Array) -> tuple[Array, Array]:
        """Each span's index into STORES, and the one that it would have if its trace were kept whole."""
        labels, kept = self._spans["label"], ~self._is_dropped
        if self._spans["split"].max() < TEST:
            return (self._spans["split"].copy(),) * 2
        has = {
            label: self._lowest(labels, kept & (labels == label)) == label
            for label in (DROP, LATENCY, NORMAL)
        }
        strongest = np.select([has[DROP], has[LATENCY]], [DROP, LATENCY], NORMAL)
        mixed = kept & (np.sum(list(has.values()), axis=0) > 1)
        self.counts["mixed_label_traces"] = len(np.unique(self._traces[mixed]))
        if self._options.mixed_labels == "drop":
            self.fates[mixed] = MIXED_LABELS
        splits = self._spans["split"]
        if (splits == UNSPLIT).any():
            splits = np.where(strongest == NORMAL, splitter.split(self._spans, trace_starts), TEST)
        return splits + (strongest if self._options.mixed_labels == "whole" else labels), splits + strongest

    def forest(self, store: int) -> Forest | None:
        """The graphs of one of STORES, in their order; None if it has none."""
        rows = np.flatnonzero((self._stores == store) & (self.fates == STORED))
        if not len(rows):
            return None
        positions = lowest_by(self._traces[rows], self._spans["position"][rows], self._trace_count)
        if self._has_zipkin:  # Zipkin's records come in no order, so their ids settle ties.
            is_zipkin = self._spans["flags"][rows] & ZIPKIN != 0
            rows = rows[np.lexsort((self._spans["span_id"][rows] * is_zipkin, ~is_zipkin))]
        rows, parents = self._link(rows)
        trees = SpanTrees(self._spans.take(rows), parents, self._services[rows], self._operations[rows])
        roots = np.flatnonzero(parents == NONE)
        position = positions[self._traces[rows[roots]]]
        order = np.lexsort(
            (trees.spans["start"][roots], trees.operations[roots], trees.services[roots], position)
        )
        roots = roots[order]
        ids = {field: trees.spans[field][roots] for field in ("trace_high", "trace_low", "parent_id")}
        graphs = records(GRAPH, len(roots), position=position[order], **ids)
        nodes, members = merge_trees(trees, roots, graphs, self._options.max_nodes)

        fates = np.full(len(rows), CYCLE)
        fates[roots] = self._graph_fates(graphs)
        root_of = follow(np.where(parents == NONE, np.arange(len(rows)), parents))
        self.fates[rows] = fates[root_of]
        self._count_sizes(graphs, np.bincount(root_of, minlength=len(rows))[roots], fates[roots] != ORPHAN)
        kept = fates[roots] == STORED
        if not kept.any():
            return None
        kept_nodes = np.repeat(kept, graphs["node_count"])
        members = members[np.repeat(kept_nodes, nodes["span_count"])]
        nodes = nodes.compress(kept_nodes)
        columns = {field: trees.spans[field][members] for field in ("span_id", "start", "duration")}
        columns["duration"][np.isnan(columns["duration"])] = 0
        columns["failed"] = trees.spans["flags"][members] & FAILED
        add_latencies(nodes, columns["duration"])
        return Forest(graphs.compress(kept), nodes, records(NODE_SPAN, len(members), **columns))

    def all_spans(self) -> Iterator[tuple[int, Array]]:
        """Each store's index with the distinct spans of its traces, kept or not, trace by trace.

        Call this after `forest`. The order is the same however the buckets are divided into windows.
        """
        rows = np.flatnonzero(self.fates != DUPLICATE)
        self.counts["errors"] = int(np.count_nonzero(self._spans["flags"][rows] & FAILED))
        keys = bucket_of(self._spans).astype(np.int64) << 40 | self._traces
        rows = rows[np.argsort(keys[rows], kind="stable")]
        stores = self._trace_stores[rows]
        for store in np.flatnonzero(np.bincount(stores)).tolist():
            yield store, self._spans.take(rows[stores == store])

    def _count_sizes(self, graphs: Array, spans: Array, is_wanted: Array) -> None:
        # A graph whose merging was given up has at most a node for each span.
        nodes = np.where(graphs["span_count"] < spans, spans, graphs["node_count"])
        sizes, places = np.unique(nodes[is_wanted], return_inverse=True)
        totals = np.bincount(places, spans[is_wanted]).astype(np.int64)
        self.spans_by_size.update(dict(zip(sizes.tolist(), totals.tolist(), strict=True)))

    def _graph_fates(self, graphs: Array) -> Array:
        options, sizes = self._options, graphs["node_count"]
        unwanted = (graphs["parent_id"] != 0) & (options.orphans == "drop")
        tests = [unwanted, sizes < options.min_nodes, sizes > options.max_nodes]
        return np.select(tests, [ORPHAN, TOO_SMALL, TOO_LARGE], STORED)

    def _link(self, rows: Array) -> tuple[Array, Array]:
        """The last row of each span id, in the order of the first, and each one's parent among them."""
        parent_ids = self._spans["parent_id"][rows]
        last, parents = link_spans(self._traces[rows], self._spans["span_id"][rows], parent_ids)
        self.fates[rows] = DUPLICATE  # Until the fate of each distinct span is known.
        orphans = np.flatnonzero((parent_ids[last] != 0) & (parents == NONE))
        self.counts["orphans"] += len(orphans)
        if self._options.orphans == "reattach":
            parents[orphans] = self._adoptive_parents(rows[last], orphans)
        return rows[last], parents

    def _adoptive_parents(self, rows: Array, orphans: Array) -> Array:
        """Each orphan's nearest ancestor among `rows`, or else its trace's root there, or NONE."""
        traces, ids, parent_ids = self._traces, self._spans["span_id"], self._spans["parent_id"]
        is_merged_away = self._spans["flags"] & MERGED_AWAY != 0
        up = find_pairs((np.where(is_merged_away, NONE, traces), ids), (traces, parent_ids))
        itself = np.arange(len(ids))
        up = np.where((up == NONE) | (parent_ids == 0), itself, up)
        ancestors = follow(np.where(self._is_dropped, up, itself))[up[rows[orphans]]]
        found = find_pairs((traces[rows], ids[rows]), (traces[ancestors], ids[ancestors]))
        roots = np.flatnonzero((parent_ids[rows] == 0) & (ids[rows] != 0))
        root = lowest_by(traces[rows[roots]], roots, self._trace_count)[traces[rows[orphans]]]
        return np.select([(found != NONE) & (found != orphans), root < len(rows)], [found, root], NONE)
