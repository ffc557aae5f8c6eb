"""The nodes of a list with all their sizes, and the clusters that a simulation compares."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import Batch, concatenate, distinct_texts, is_given, numbers, texts
from tailrace.pods.batches.files import Scratch
from tailrace.pods.options import ASSUMED_SIZES, PodsOptions
from tailrace.pods.readers.lists import CheckedList, read_list
from tailrace.pods.readers.node_shapes import split_cluster
from tailrace.pods.readers.opening import described_cluster
from tailrace.sdk import InputError, UsageError
from tailrace.sdk.errors import shown
from tailrace.sdk.resources import parse_size
from tailrace.sdk.tables.files import Problems


def completed_nodes(
    source: CheckedList, needed: list[str], options: PodsOptions, warnings: list[str]
) -> Batch:
    """The nodes, with the sizes that their list lacks."""
    nodes = source.rows.whole()
    for name, assumed in ASSUMED_SIZES.items():
        given, sizes = getattr(options, f"node_{name}"), numbers(nodes, name)
        if (name not in nodes or np.isnan(sizes).any()) and (given or name in needed):
            nodes[name] = np.nan_to_num(sizes, nan=parse_size(given or assumed) >> 20)
            if not given:
                advice = f"so each node gets {assumed}. The node_{name} option sets it."
                warnings.append(f"{source.file.stem}: it states no {name}, {advice}")
    return nodes


def simulated_clusters(
    pods: CheckedList, own: CheckedList | None, options: PodsOptions, scratch: Scratch, warnings: list[str]
) -> dict[str, Batch]:
    """The list's own nodes, and then those of each entry in `other_clusters`, by name."""
    clusters = {own.file.stem: completed_nodes(own, ["memory"], options, warnings)} if own else {}
    for text in options.other_clusters:
        is_addition, shapes = split_cluster(text)
        problems = Problems()
        described = read_list(described_cluster(shapes), options, scratch, problems)
        problems.raise_if_any()
        nodes = completed_nodes(described, ["memory"], options, warnings)
        if is_addition and not own:
            raise UsageError(f"{shown(text)} adds to a node list, and there is none. Set the nodes option.")
        clusters[text] = _added(clusters[own.file.stem], nodes, text) if own and is_addition else nodes
    if not clusters:
        raise InputError(
            pods.file.path, "it cannot be simulated without nodes. Set the nodes or the cluster option."
        )
    return clusters


def _added(own: Batch, more: Batch, text: str) -> Batch:
    """GPUs of no model would be of no use to jobs that name theirs, so they take the cluster's."""
    models, lacks_model = (
        distinct_texts(texts(own, "gpu_model")),
        (more["gpus"] > 0) & ~is_given(more["gpu_model"]),
    )
    if models and lacks_model.any():
        if len(models) > 1 or "|" in models[0]:
            raise UsageError(
                f"{shown(text)} must name its GPU model, since the cluster has {', '.join(models[:10])}."
            )
        more["gpu_model"] = pc.if_else(lacks_model, pa.scalar(models[0]), more["gpu_model"])
    return concatenate([own, more | {"name": pc.binary_join_element_wise("added-", more["name"], "")}])
