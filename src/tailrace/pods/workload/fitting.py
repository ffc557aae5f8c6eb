"""Find the pods that the cluster could not hold, even if it were empty."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import CLUSTER_LABEL, LABEL, Batch, distinct_texts, holds, is_given, texts
from tailrace.pods.gpu_types import cards, slice_resource, split_slices
from tailrace.pods.workload.matching import allowed_types, gpus_by_type
from tailrace.sdk.arrays import Array


@dataclass(frozen=True)
class _Pool:
    """What the nodes of one cluster offer to a pod that may use all of these types of GPU."""

    types: frozenset[str]
    cluster: str | None
    largest: Array  #: The amounts of each node that no other one exceeds in everything.
    addresses: pa.Array
    by_address: Array  #: The amounts at each address, and a last row for an address that is not there.

    def suits(self, spec: str) -> bool:
        return bool(self.types) and self.types <= (allowed_types(spec) or set())


class Fitter:
    def __init__(self, nodes: Batch, amounts: Collection[str]) -> None:
        """`amounts` are the columns to compare beside `gpus`, where the nodes have them too."""
        self._amounts = [name for name in amounts if name in nodes]
        self._node_count = len(nodes["gpus"])
        self.model_names = distinct_texts(texts(nodes, "gpu_model"))
        members = defaultdict(list)
        clusters = texts(nodes, LABEL + CLUSTER_LABEL).to_pylist()
        for row, (counts, cluster) in enumerate(zip(gpus_by_type(nodes), clusters, strict=True)):
            alone = ({gpu_type: count} for gpu_type, count in counts.items())
            for part in (split_slices(counts)[0], counts, *alone):
                members[frozenset(part), cluster].append((row, cards(part)))
        self._pools = []
        for (types, cluster), offered in members.items():
            rows, gpus = map(np.array, zip(*offered, strict=True))
            offers = np.column_stack([gpus.round(6), *(nodes[name][rows] for name in self._amounts)])
            addresses = texts(nodes, "node_ip").take(rows).dictionary_encode(null_encoding="encode")
            by_address = np.full((len(addresses.dictionary) + 1, offers.shape[1]), -1.0)
            np.maximum.at(by_address, addresses.indices.to_numpy(), offers)
            self._pools.append(_Pool(types, cluster, _largest(offers), addresses.dictionary, by_address))

    def fit_no_node(self, pods: Batch) -> Array:
        gpus = np.fmax(pods["gpus"], pods.get("gpu_demand", 0) / 1000).round(6)
        wanted = np.nan_to_num(np.column_stack([gpus, *(pods[name] for name in self._amounts)]))
        pins, clusters = texts(pods, "node_ip"), texts(pods, "cluster_selector")
        specs = texts(pods, "gpu_models").dictionary_encode(null_encoding="encode")
        unfit, is_pinned = np.ones(len(wanted), bool), is_given(pins)
        for pool in self._pools:
            is_allowed = holds(specs.dictionary, pool.suits, if_null=not any(map(slice_resource, pool.types)))
            candidates = unfit & is_allowed[specs.indices.to_numpy()]
            if pool.cluster and clusters.null_count < len(clusters):
                candidates &= holds(clusters, {pool.cluster}.__contains__, if_null=True)
            free, pinned = np.flatnonzero(candidates & ~is_pinned), np.flatnonzero(candidates & is_pinned)
            unfit[free] = False
            for offer in pool.largest:
                free = free[(wanted[free] > offer).any(axis=1)]
            unfit[free] = True
            own = pc.index_in(pins.take(pinned), pool.addresses).fill_null(-1).to_numpy()
            unfit[pinned] = (wanted[pinned] > pool.by_address[own]).any(axis=1)
        if "needs_own_node" in pods:
            unfit |= pods["needs_own_node"] & (pods["workers"] > self._node_count)
        return unfit


def _largest(offers: Array) -> Array:
    offers, kept = offers[np.lexsort(offers.T)[::-1]], []
    while len(offers):
        kept.append(offers[0])
        offers = offers[(offers > offers[0]).any(axis=1)]
    return np.array(kept)
