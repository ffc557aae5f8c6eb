"""Decide each span's store or the reason to set it aside, and build the stores' graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import (
    NONE,
    Array,
    follow,
    join_records,
    last_by,
    lowest_by,
    offsets_of,
    records,
    scramble,
)
from tailrace.sdk.arrow import find_pairs, number_pairs
from tailrace.traces.graphs.damage import count_damage
from tailrace.traces.graphs.forest import GRAPH, NODE_SPAN, Forest, SpanTrees, add_latencies, merge_trees
from tailrace.traces.graphs.linking import link_spans
from tailrace.traces.graphs.repair import find_short_ids, repair_traces
from tailrace.traces.graphs.splitting import Splitter
from tailrace.traces.ids.vocabulary import Vocabulary
from tailrace.traces.layout import DROP, LATENCY, NORMAL, TEST, UNSPLIT
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import (
    BUILT_SPAN,
    CYCLE,
    DATABASE_ROW,
    DUPLICATE,
    FAILED,
    FAILED_TRACE,
    MERGED_AWAY,
    MIXED_LABELS,
    NO_START,
    NO_STORE,
    ORPHAN,
    STORED,
    TOO_LARGE,
    TOO_SMALL,
    TRACEVAE,
    TRAINING_ANOMALY,
    UNKNOWN_OPERATION,
    ZIPKIN,
    bucket_of,
    possible_durations,
)

#: A graph that no store holds. `start`, `duration` and `operation` are its root's.
GRAPH_ASIDE = np.dtype(
    [*GRAPH.descr, ("start", "i8"), ("duration", "f8"), ("operation", "i8"), ("errors", "i8"), ("fate", "i8")]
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
            spans, vocabulary.names, vocabulary.code_of, join_short_ids=options.join_short_ids
        )
        self._services = vocabulary.service_ids[spans["name"]]
        self._operations = vocabulary.operation_ids[spans["name"]]
        flags, is_database = np.ascontiguousarray(spans["flags"]), np.ascontiguousarray(spans["is_database"])
        self._has_zipkin = bool((flags & ZIPKIN).any())
        tests = [flags & MERGED_AWAY != 0, is_database, self._operations == NONE]
        self.fates = np.select(tests, [DUPLICATE, DATABASE_ROW, UNKNOWN_OPERATION], STORED)
        self._is_dropped = self.fates != STORED
        self.counts: Counter[str] = Counter(short_ids=len(find_short_ids(spans)[0]))
        #: For each number of nodes, the spans in graphs of that size, whether they are stored or not.
        self.spans_by_size: Counter[int] = Counter()
        self._callers = np.full(len(spans), NONE, np.int32)
        self._begins_node = np.zeros(len(spans), bool)
        self._linked_rows: list[Array] = []
        self._graphs_aside = [np.zeros(0, GRAPH_ASIDE)]
        self._trace_starts = self._lowest(spans["start"], ~is_database)
        self._stores, self._trace_stores = self._assign_stores(splitter)
        self._trace_fates = self._fates_of_traces(splitter)

    def _lowest(self, values: Array, mask: Array) -> Array:
        """For each span, the lowest value among its trace's spans where `mask` is true."""
        return lowest_by(self._traces[mask], values[mask], self._trace_count)[self._traces]

    def _assign_stores(self, splitter: Splitter) -> tuple[Array, Array]:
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
            is_unsplit, chosen = splits == UNSPLIT, splitter.split(self._spans, self._trace_starts)
            if splitter.fills_test:
                chosen[strongest != NORMAL] = TEST
            else:
                labels, strongest = (np.where(is_unsplit, NORMAL, column) for column in (labels, strongest))
            splits = np.where(is_unsplit, chosen, splits)
        return splits + (strongest if self._options.mixed_labels == "whole" else labels), splits + strongest

    def _fates_of_traces(self, splitter: Splitter) -> Array:
        """For each trace, the reason why it is not normal data where it would pass for that, or STORED."""
        spans, fates = self._spans, np.full(self._trace_count, STORED)
        failed = np.flatnonzero(spans["flags"] & FAILED)
        splits = spans["split"][failed]
        # What is only for testing is there to be scored, and TraceVAE trains on all of its own train.csv.
        is_for_training = (splits == UNSPLIT) & (not splitter.only_tests)
        is_for_training |= (splits < TEST) & (spans["flags"][failed] & TRACEVAE == 0)
        if self._options.failed_traces == "drop":
            fates[self._traces[failed[is_for_training & (self._trace_stores[failed] <= TEST)]]] = FAILED_TRACE
        if not splitter.fills_test:
            fates[self._traces[(spans["split"] == UNSPLIT) & (spans["label"] != NORMAL)]] = TRAINING_ANOMALY
        return fates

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
        self._linked_rows.append(rows)
        trees = SpanTrees(self._spans.take(rows), parents, self._services[rows], self._operations[rows])
        self._callers[rows] = np.where(parents == NONE, NONE, trees.spans["name"][parents])
        unstarted = np.flatnonzero(trees.spans["start"] == NO_START)
        starts = self._trace_starts[rows[unstarted]]
        trees.spans["start"][unstarted] = np.where(starts < NO_START, starts, 0)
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
        fates[roots] = self._graph_fates(graphs, self._trace_fates[self._traces[rows[roots]]])
        root_of = follow(np.where(parents == NONE, np.arange(len(rows)), parents))
        self.fates[rows] = fates[root_of]
        self._begins_node[rows[members[offsets_of(nodes["span_count"])[:-1]]]] = True
        sizes = np.bincount(root_of, minlength=len(rows))[roots]
        self._count_sizes(graphs, sizes, np.isin(fates[roots], (TOO_SMALL, TOO_LARGE, STORED)))
        self.counts["orphaned"] += int(sizes[graphs["parent_id"] != 0].sum())
        kept = fates[roots] == STORED
        errors = np.bincount(root_of[trees.spans["flags"] & FAILED != 0], minlength=len(rows))[roots]
        self._set_graphs_aside(graphs[~kept], rows[roots[~kept]], sizes[~kept], errors[~kept])
        if not kept.any():
            return None
        kept_nodes = np.repeat(kept, graphs["node_count"])
        members = members[np.repeat(kept_nodes, nodes["span_count"])]
        nodes = nodes.compress(kept_nodes)
        columns = {field: trees.spans[field][members] for field in ("span_id", "start", "duration")}
        columns["failed"] = trees.spans["flags"][members] & FAILED
        add_latencies(nodes, columns["duration"])
        return Forest(graphs.compress(kept), nodes, records(NODE_SPAN, len(members), **columns))

    def _set_graphs_aside(self, graphs: Array, roots: Array, spans: Array, errors: Array) -> None:
        columns = {field: graphs[field] for field in GRAPH.names or ()} | {"span_count": spans}
        columns |= {field: self._spans[field][roots] for field in ("start", "duration")}
        columns |= {"operation": self._operations[roots], "errors": errors, "fate": self.fates[roots]}
        self._graphs_aside.append(records(GRAPH_ASIDE, len(graphs), **columns))

    def graphs_aside(self) -> Array:
        """Call this after `forest`. The order is the same however the buckets are divided into windows."""
        graphs = join_records(self._graphs_aside)
        return graphs[np.lexsort((graphs["position"], bucket_of(graphs)))]

    def all_spans(self) -> Iterator[tuple[int, Array]]:
        """Each store's index with the distinct spans of its traces, kept or not, trace by trace.

        Call this after `forest`. The order is the same however the buckets are divided into windows.
        """
        # In the order that settled ties here, so that a merge builds the same graphs from them.
        rows = np.concatenate([*self._linked_rows, self._distinct_outside_graphs()])
        self._find_other_callers(rows)
        keys = bucket_of(self._spans).astype(np.int64) << 40 | self._traces
        rows = rows[np.lexsort((keys[rows], self._trace_stores[rows]))]
        built = self._spans.take(rows).view(BUILT_SPAN)
        built["fate"], built["caller"] = self.fates[rows], self._callers[rows]
        built["store"] = np.where(built["fate"] == STORED, self._stores[rows], NO_STORE)
        built["position"] = self._trace_positions()[rows]
        built["begins_node"] = self._begins_node[rows]
        built["duration"] = possible_durations(built["duration"])
        self.counts.update(count_damage(built, self._traces[rows], self._trace_count))
        bounds = offsets_of(np.bincount(self._trace_stores[rows]))
        for store in np.flatnonzero(np.diff(bounds)).tolist():
            yield store, built[bounds[store] : bounds[store + 1]]

    def _trace_positions(self) -> Array:
        """For each span, the position that orders its trace's graphs, or its own if there are none."""
        positions = self._spans["position"]
        lowest = self._lowest(positions, ~self._is_dropped)
        return np.where(lowest == np.iinfo(np.int64).max, positions, lowest)

    def _distinct_outside_graphs(self) -> Array:
        """A database row may have the id of another row, so only equal rows are repeats."""
        rows = np.flatnonzero(np.isin(self.fates, (DATABASE_ROW, UNKNOWN_OPERATION, MIXED_LABELS)))
        spans = self._spans.take(rows)
        kinds = self._traces[rows] << 32 | spans["name"].astype(np.int64) << 1 | spans["is_database"]
        codes, count = number_pairs(kinds, scramble(spans["start"]) ^ spans["span_id"])
        self.fates[np.delete(rows, last_by(codes, count))] = DUPLICATE
        return rows[self.fates[rows] != DUPLICATE]

    def _find_other_callers(self, rows: Array) -> None:
        """For the spans that are in no graph, or whose parent is not in theirs."""
        spans, traces = self._spans, self._traces
        wanted = rows[(self._callers[rows] == NONE) & (spans["parent_id"][rows] != 0)]
        among = rows[np.bincount(traces[wanted], minlength=self._trace_count)[traces[rows]] > 0]
        among = among[np.argsort(~spans["is_database"][among], kind="stable")]  # The last match counts.
        found = find_pairs(
            (traces[among], spans["span_id"][among]), (traces[wanted], spans["parent_id"][wanted])
        )
        self._callers[wanted[found != NONE]] = spans["name"][among[found[found != NONE]]]

    def _count_sizes(self, graphs: Array, spans: Array, is_wanted: Array) -> None:
        # A graph whose merging was given up has at most a node for each span.
        nodes = np.where(graphs["span_count"] < spans, spans, graphs["node_count"])
        sizes, places = np.unique(nodes[is_wanted], return_inverse=True)
        totals = np.bincount(places, spans[is_wanted]).astype(np.int64)
        self.spans_by_size.update(dict(zip(sizes.tolist(), totals.tolist(), strict=True)))

    def _graph_fates(self, graphs: Array, trace_fates: Array) -> Array:
        options, sizes = self._options, graphs["node_count"]
        unwanted = (graphs["parent_id"] != 0) & (options.orphans == "drop")
        tests = [trace_fates != STORED, unwanted, sizes < options.min_nodes, sizes > options.max_nodes]
        return np.select(tests, [trace_fates, ORPHAN, TOO_SMALL, TOO_LARGE], STORED)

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
