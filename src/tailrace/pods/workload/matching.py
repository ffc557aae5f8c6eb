"""Tie pods to the nodes that have their type of GPU, and that are in their cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import (
    CLUSTER_LABEL,
    LABEL,
    Batch,
    distinct_texts,
    each_distinct,
    holds,
    length,
    texts,
)
from tailrace.pods.gpu_types import TYPE_RESOURCE, format_counts, parse_counts, slice_resource, split_slices
from tailrace.pods.manifests.rules import as_label
from tailrace.pods.workload.workers import has_slices


def gpus_by_type(nodes: Batch) -> list[dict[str, int]]:
    """Each node's GPUs. Types are in lower case, and GPUs with no type are under the empty name."""
    columns = (texts(nodes, name).to_pylist() for name in ("gpu_types", "gpu_model"))
    return [
        parse_counts(counts) if counts else {(model or "").lower(): int(gpus)}
        for counts, model, gpus in zip(*columns, nodes["gpus"].tolist(), strict=True)
    ]


def allowed_types(spec: str | None) -> frozenset[str] | None:
    return frozenset(spec.lower().split("|")) if spec else None


def in_their_clusters(batches: Iterable[Batch], pod_clusters: set[str], nodes: Batch) -> Iterator[Batch]:
    """The pods, with a `cluster_selector` if they and the nodes are not all of one cluster."""
    node_clusters = set(distinct_texts(texts(nodes, LABEL + CLUSTER_LABEL)))
    are_several = pod_clusters and node_clusters and len(pod_clusters | node_clusters) > 1
    for pods in batches:
        yield pods | {"cluster_selector": pods[LABEL + CLUSTER_LABEL]} if are_several else pods


class Matcher:
    """Adds the columns from which the manifests' labels, affinities and GPU resources are written.

    A label has one value, so a node with several types has them joined, and a pod lists every value that
    includes its type. Each such type is also a resource, or a pod could take GPUs of the node's other type.
    """

    def __init__(self, nodes: Batch | None, is_log: bool) -> None:
        self._is_log = is_log
        self._labels: dict[str, list[str]] = defaultdict(list)
        self._counted_types: set[str] = set()
        if nodes is None:
            return
        for model in distinct_texts(texts(nodes, "gpu_model")):
            for gpu_type in model.lower().split("|"):
                self._labels[gpu_type].append(as_label(model))
        for counts in distinct_texts(texts(nodes, "gpu_types")):
            if len(whole := split_slices(parse_counts(counts))[0]) > 1:
                self._counted_types.update(filter(None, whole))

    def pods(self, pods: Batch) -> Batch:
        if "gpu_models" in pods:
            pods = pods | {"model_labels": each_distinct(pods["gpu_models"], self._model_labels, pa.string())}
        resources = pa.nulls(length(pods), pa.string())
        if self._counted_types:
            models = texts(pods, "gpu_models")
            is_counted = holds(models, lambda spec: spec.lower() in self._counted_types)
            counts = pc.binary_join_element_wise(models, pa.array(pods["gpus"]).cast(pa.string()), "=")
            resources = pc.if_else(is_counted, counts, None)
        if has_slices(pods):
            resources = pc.coalesce(pods["slices"], resources)
        resources = each_distinct(resources, lambda text: self._resources(parse_counts(text)), pa.string())
        return pods | {"gpu_resources": resources}

    def nodes(self, nodes: Batch) -> Batch:
        if "gpu_model" in nodes:
            nodes = nodes | {"model_labels": each_distinct(nodes["gpu_model"], as_label, pa.string())}
        if not distinct_texts(texts(nodes, "gpu_types")):
            return nodes
        by_type = gpus_by_type(nodes)
        whole = pa.array([sum(split_slices(counts)[0].values()) for counts in by_type], pa.float64())
        resources = pa.array(map(self._resources, by_type), pa.string())
        return nodes | {"whole_gpus": whole.to_numpy(), "gpu_resources": resources}

    def _model_labels(self, spec: str) -> str:
        def labels(model: str) -> list[str]:
            return self._labels.get(model.lower()) or [as_label(model) if self._is_log else model]

        return "|".join(label for model in spec.split("|") for label in labels(model))

    def _resources(self, counts: dict[str, int]) -> str | None:
        resources: Counter[str] = Counter()
        for gpu_type, count in counts.items():
            if resource := slice_resource(gpu_type):
                resources[resource] += count
            elif gpu_type.lower() in self._counted_types:
                resources[TYPE_RESOURCE + as_label(gpu_type.lower())] += count
        return format_counts(resources) or None
