"""Decide each span's store or the reason to set it aside, and build the stores' graphs."""

from __future__ import annotations

import zlib
from collections import Counter

import numpy as np

from tailrace.sdk.arrays import NONE, Array, follow, last_by, lowest_by, records, scramble
from tailrace.sdk.arrow import find_pairs, number_pairs
from tailrace.traces.graphs.forest import GRAPH, NODE_SPAN, Forest, SpanTrees, add_latencies, merge_trees
from tailrace.traces.graphs.splitting import Splitter
from tailrace.traces.ids.vocabulary import Vocabulary
from tailrace.traces.layout import DROP, LATENCY, NORMAL, SPLITS, TEST, UNSPLIT
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import (
    CYCLE,
    DATABASE_ROW,
    DUPLICATE,
    MIXED_LABELS,
    NO_START,
    ORPHAN,
    STORED,
    TOO_LARGE,
    TOO_SMALL,
    UNKNOWN_OPERATION,
    number_traces,
)


class GraphBuilder:
    """Works on, and changes, all the spans of some traces, each trace's in input order.

    Once the forest of every store has been taken, `fates` says what became of each span.
    """

    def __init__(
        self, spans: Array, vocabulary: Vocabulary, splitter: Splitter, options: TraceOptions
    ) -> None:
        self._spans, self._options = spans, options
        self._services = vocabulary.service_ids[spans["name"]]
        self._operations = vocabulary.operation_ids[spans["name"]]
        # One trace id in two splits' files is two traces.
        ids, count = number_traces(spans)
        self._traces, self._trace_count = ids * len(SPLITS) + spans["split"], count * len(SPLITS)
        self.counts: Counter[str] = Counter()
        unknown = self._operations == NONE
        self.fates = np.select([spans["is_database"], unknown], [DATABASE_ROW, UNKNOWN_OPERATION], STORED)
        self._is_dropped = self.fates != STORED
        if spans["is_shared"].any():
            self._separate_shared(vocabulary)
        starts = self._lowest(spans["start"], ~spans["is_database"])
        spans["start"] = np.where(
            spans["start"] == NO_START, np.where(starts < NO_START, starts, 0), spans["start"]
        )
        self._stores = self._assign_stores(splitter, starts)

    def _lowest(self, values: Array, mask: Array) -> Array:
        """For each span, the lowest value among its trace's spans where `mask` is true."""
        return lowest_by(self._traces[mask], values[mask], self._trace_count)[self._traces]

    def _separate_shared(self, vocabulary: Vocabulary) -> None:
        """Give each Zipkin server span that has its client's id one of its own, and the client's children."""
        traces, ids, parents = self._traces, self._spans["span_id"], self._spans["parent_id"]
        shared = self._spans["is_shared"]
        has_client = find_pairs((traces[~shared], ids[~shared]), (traces, ids)) != NONE
        servers = np.flatnonzero(shared & has_client)
        # By name, not id, so that the new span id is the same under any numbering.
        checksums = np.array([zlib.crc32(service.encode()) for service, _ in vocabulary.names])
        services = checksums[self._spans["name"]]
        fresh = scramble(scramble(ids) ^ services)
        # A retried call has several servers, and a child belongs to the one in its own service.
        own = find_pairs((traces[servers], fresh[servers]), (traces, scramble(scramble(parents) ^ services)))
        server = np.where(own == NONE, find_pairs((traces[servers], ids[servers]), (traces, parents)), own)
        moves = (server != NONE) & (parents != 0)
        parents[moves] = fresh[servers[server[moves]]]
        parents[servers], ids[servers] = ids[servers], fresh[servers]

    def _assign_stores(self, splitter: Splitter, trace_starts: Array) -> Array:
        """Each span's index into STORES."""
        labels, kept = self._spans["label"], ~self._is_dropped
        if self._spans["split"].max() < TEST:
            return self._spans["split"].copy()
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
        return splits + (strongest if self._options.mixed_labels == "whole" else labels)

    def forest(self, store: int) -> Forest | None:
        """The graphs of one of STORES, in their order; None if it has none."""
        rows = np.flatnonzero((self._stores == store) & (self.fates == STORED))
        if not len(rows):
            return None
        positions = lowest_by(self._traces[rows], self._spans["position"][rows], self._trace_count)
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
        self.fates[rows] = fates[follow(np.where(parents == NONE, np.arange(len(rows)), parents))]
        kept = fates[roots] == STORED
        if not kept.any():
            return None
        kept_nodes = np.repeat(kept, graphs["node_count"])
        members = members[np.repeat(kept_nodes, nodes["span_count"])]
        nodes = nodes.compress(kept_nodes)
        columns = {field: trees.spans[field][members] for field in ("span_id", "start", "duration")}
        add_latencies(nodes, columns["duration"])
        return Forest(graphs.compress(kept), nodes, records(NODE_SPAN, len(members), **columns))

    def _graph_fates(self, graphs: Array) -> Array:
        options, sizes = self._options, graphs["node_count"]
        unwanted = (graphs["parent_id"] != 0) & (options.orphans == "drop")
        tests = [unwanted, sizes < options.min_nodes, sizes > options.max_nodes]
        return np.select(tests, [ORPHAN, TOO_SMALL, TOO_LARGE], STORED)

    def _link(self, rows: Array) -> tuple[Array, Array]:
        """The last row of each span id, in the order of the first, and each one's parent among them."""
        traces, parent_ids = self._traces[rows], self._spans["parent_id"][rows]
        codes, _ = number_pairs(
            np.tile(traces, 2), np.concatenate([self._spans["span_id"][rows], parent_ids])
        )
        own, wanted = np.split(codes, 2)
        last = last_by(own, own.max() + 1)
        self.fates[rows] = DUPLICATE  # Until the fate of each distinct span is known.
        has_parent = parent_ids[last] != 0
        parents = np.where(has_parent & (wanted[last] < len(last)), wanted[last], NONE)
        orphans = np.flatnonzero(has_parent & (parents == NONE))
        self.counts["orphans"] += len(orphans)
        if self._options.orphans == "reattach":
            parents[orphans] = self._adoptive_parents(rows[last], orphans)
        return rows[last], parents

    def _adoptive_parents(self, rows: Array, orphans: Array) -> Array:
        """Each orphan's nearest ancestor among `rows`, or else its trace's root there, or NONE."""
        traces, ids, parent_ids = self._traces, self._spans["span_id"], self._spans["parent_id"]
        up, itself = find_pairs((traces, ids), (traces, parent_ids)), np.arange(len(ids))
        up = np.where((up == NONE) | (parent_ids == 0), itself, up)
        ancestors = follow(np.where(self._is_dropped, up, itself))[up[rows[orphans]]]
        found = find_pairs((traces[rows], ids[rows]), (traces[ancestors], ids[ancestors]))
        roots = np.flatnonzero((parent_ids[rows] == 0) & (ids[rows] != 0))
        root = lowest_by(traces[rows[roots]], roots, self._trace_count)[traces[rows[orphans]]]
        return np.select([(found != NONE) & (found != orphans), root < len(rows)], [found, root], NONE)
