"""Find the pods that no node could hold, even if it were empty."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import Batch, holds, is_given, texts
from tailrace.sdk.arrays import Array


@dataclass(frozen=True)
class _Model:
    """The nodes that have one model of GPU, or no model."""

    name: str | None
    largest: Array  #: The amounts of each node that no other one exceeds in everything.
    addresses: pa.Array
    by_address: Array  #: The amounts at each address, and a last row for an address that is not there.


class Fitter:
    def __init__(self, nodes: Batch, amounts: Collection[str]) -> None:
        """`amounts` are the columns to compare, where the nodes have them too."""
        self._amounts = [name for name in amounts if name in nodes]
        offers = np.column_stack([nodes[name] for name in self._amounts])
        models = texts(nodes, "gpu_model").dictionary_encode(null_encoding="encode")
        self._models = []
        for code, name in enumerate(models.dictionary.to_pylist()):
            rows = np.flatnonzero(models.indices.to_numpy() == code)
            addresses = texts(nodes, "node_ip").take(rows).dictionary_encode(null_encoding="encode")
            by_address = np.full((len(addresses.dictionary) + 1, len(self._amounts)), -1.0)
            np.maximum.at(by_address, addresses.indices.to_numpy(), offers[rows])
            self._models.append(_Model(name, _largest(offers[rows]), addresses.dictionary, by_address))
        self.model_names = [model.name for model in self._models if model.name]

    def fit_no_node(self, pods: Batch) -> Array:
        wanted = np.nan_to_num(np.column_stack([pods[name] for name in self._amounts]))
        pins, specs = (
            texts(pods, "node_ip"),
            texts(pods, "gpu_models").dictionary_encode(null_encoding="encode"),
        )
        unfit, is_pinned = np.ones(len(wanted), bool), is_given(pins)
        for model in self._models:
            is_allowed = holds(specs.dictionary, lambda spec: model.name in spec.split("|"), if_null=True)  # noqa: B023
            candidates = unfit & is_allowed[specs.indices.to_numpy()]
            free, pinned = np.flatnonzero(candidates & ~is_pinned), np.flatnonzero(candidates & is_pinned)
            unfit[free] = False
            for offer in model.largest:
                free = free[(wanted[free] > offer).any(axis=1)]
            unfit[free] = True
            own = pc.index_in(pins.take(pinned), model.addresses).fill_null(-1).to_numpy()
            unfit[pinned] = (wanted[pinned] > model.by_address[own]).any(axis=1)
        return unfit


def _largest(offers: Array) -> Array:
    offers, kept = offers[np.lexsort(offers.T)[::-1]], []
    while len(offers):
        kept.append(offers[0])
        offers = offers[(offers > offers[0]).any(axis=1)]
    return np.array(kept)
