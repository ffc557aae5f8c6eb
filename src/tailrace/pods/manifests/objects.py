"""The Kubernetes objects of each target, as templates over a batch of pods or nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import (
    ANNOTATION,
    CLUSTER_LABEL,
    JOB_LABEL,
    LABEL,
    Batch,
    distinct_texts,
    each_distinct,
    is_given,
    length,
    mismatches,
    numbers,
    select,
    texts,
)
from tailrace.pods.gpu_types import parse_counts
from tailrace.pods.manifests import gangs, rules
from tailrace.pods.manifests.keys import CREATED, DELETED, GPU_COUNT, KWOK_NODE, KWOK_STAGE, RUNNING_TIME
from tailrace.pods.manifests.templating import (
    SEPARATOR,
    Between,
    Where,
    join,
    quoted,
    render,
    sequences,
    strings,
    valid_names,
    whole,
)
from tailrace.pods.manifests.yaml_text import dump
from tailrace.pods.options import GPU_MILLI, GPU_MODEL, PodsOptions
from tailrace.pods.workload.workers import slices_as_shares

Template = dict[str, Any]

_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# The account `default` is made by a controller, which is too late for the first pods, and may not run at all.
_SERVICE_ACCOUNT = "tailrace"
_RESOURCES = {"cpu": ("cpu", "m"), "memory": ("memory", "Mi"), "disk": ("ephemeral-storage", "Mi")}


def _text(batch: Batch, name: str) -> pa.Array | None:
    return strings(batch[name]) if name in batch else None


def _annotations(batch: Batch) -> Template:
    return {
        name.removeprefix(ANNOTATION): _text(batch, name) for name in batch if name.startswith(ANNOTATION)
    }


def _labels(batch: Batch) -> tuple[Template, Template]:
    """The labels, and annotations that keep the text of those that had to be changed to be valid."""
    labels, originals = {}, {}
    for name in (name for name in batch if name.startswith(LABEL)):
        key, values = name.removeprefix(LABEL), batch[name]
        if key != JOB_LABEL and mismatches(values.unique(), rules.LABEL_VALUE.pattern).any():
            values = each_distinct(values, rules.as_label, pa.string())
            is_changed = pc.not_equal(values, batch[name])
            originals[f"tailrace/label-{key}"] = strings(pc.if_else(is_changed, batch[name], None))
        labels[key] = strings(values)
    return labels, originals


def _typed_gpus(batch: Batch) -> Template:
    """The resources for MIG slices, and for types of GPU that share a node with another."""
    column = texts(batch, "gpu_resources")

    def counts(resource: str) -> Between:
        return Between(
            "'", each_distinct(column, lambda text: parse_counts(text).get(resource), pa.int64()), "'"
        )

    return {
        name: counts(name)
        for name in {name for text in distinct_texts(column) for name in parse_counts(text)}
    }


def _resources(batch: Batch, suffix: str = "") -> Template:
    """CPU, memory and disk, as far as the batch has their columns with that suffix."""
    return {
        key: Between("", whole(batch[name + suffix]), unit)
        for name, (key, unit) in _RESOURCES.items()
        if name + suffix in batch
    }


def _rfc3339(seconds: Any) -> Between:
    moments = whole(np.rint(seconds * 1000)).cast(pa.timestamp("ms")).cast(pa.string())
    text = pc.replace_substring(pc.replace_substring(moments, " ", "T"), ".000", "")
    return Between("'", text, "Z'")


def _duration(seconds: Any) -> pa.Array:
    """As Go writes it: `90s` or `2250ms`."""
    milliseconds = np.rint(seconds * 1000)
    in_seconds, in_milliseconds = join(whole(milliseconds // 1000), "s"), join(whole(milliseconds), "ms")
    return pc.if_else(milliseconds % 1000 == 0, in_seconds, in_milliseconds)


def preamble(options: PodsOptions) -> str:
    """The documents that must exist before any pod, each with the separator before it."""
    if options.target == "simulator":
        return ""
    namespace = {"kind": "Namespace", "metadata": {"name": options.namespace}}
    account = {
        "kind": "ServiceAccount",
        "metadata": {"name": _SERVICE_ACCOUNT, "namespace": options.namespace},
        "automountServiceAccountToken": False,
    }
    return "".join(SEPARATOR + dump({"apiVersion": "v1", **document}) for document in (namespace, account))


def pod_documents(pods: Batch, options: PodsOptions) -> pa.Array:
    """The YAML of each pod. A job's first worker has the job's PodGroup before it, if there is one."""
    documents = render(_pod_template(pods, options), length(pods))
    if not gangs.needs_pod_groups(pods, options):
        return documents
    is_first = pods["worker"] == 0
    if not is_first.any():
        return documents
    jobs = select(pods, is_first)
    needed = _resources(jobs, "_of_job") | _gpu_resource(jobs["gpus_of_job"], jobs["gpu_milli"], options)
    groups = render(gangs.pod_group_template(jobs, needed, options), length(jobs))
    return join(groups.take(pa.array(is_first.cumsum() - 1, mask=~is_first)).fill_null(""), documents)


def node_documents(nodes: Batch, options: PodsOptions) -> pa.Array:
    return render(_node_template(nodes, options), length(nodes))


def _pod_template(pods: Batch, options: PodsOptions) -> Template:
    requests = _resources(pods)
    resources = {"requests": requests, "limits": requests | _resources(pods, "_limit")}
    container = {"name": "main", "image": options.image, "imagePullPolicy": "Always", "resources": resources}
    labels, originals = _labels(pods)
    metadata = {
        "name": valid_names(pods["name"]),
        "namespace": options.namespace,
        "labels": options.labels | labels,
        "annotations": _pod_annotations(slices_as_shares(pods), options) | originals,
    }
    spec: Template = {
        "containers": [container],
        "dnsPolicy": "Default",
        "restartPolicy": "OnFailure",
        "schedulerName": options.scheduler_name,
        "nodeSelector": {"node-ip": _text(pods, "node_ip")},
        "affinity": {"podAntiAffinity": _one_per_node(pods, labels)},
    }
    if "cluster_selector" in pods and options.target != "kubernetes":
        spec["nodeSelector"][CLUSTER_LABEL] = labels[CLUSTER_LABEL]
    if options.target != "simulator":
        gpus = _gpu_resource(numbers(pods, "gpus"), numbers(pods, "gpu_milli"), options) | _typed_gpus(pods)
        resources["requests"] |= gpus
        resources["limits"] |= gpus
        spec["affinity"]["nodeAffinity"] = _on_their_models(pods, options)
        spec["serviceAccountName"] = _SERVICE_ACCOUNT
    if options.target == "kwok":
        spec["nodeSelector"]["type"] = "kwok"
        spec["tolerations"] = [{"key": KWOK_NODE, "operator": "Exists", "effect": "NoSchedule"}]
        _let_finish(pods, metadata)
    if options.gang:
        gangs.join_gang(pods, metadata, spec, options)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _pod_annotations(pods: Batch, options: PodsOptions) -> Template:
    has_gpu = numbers(pods, "gpus") > 0
    annotations = _annotations(pods) | {
        GPU_COUNT: Where(has_gpu, quoted(numbers(pods, "gpus"))),
        GPU_MILLI: Where(has_gpu, quoted(numbers(pods, "gpu_milli"))),
        GPU_MODEL: _text(pods, "model_labels"),
        "alibabacloud.com/gpu-index": Where(has_gpu, _text(pods, "gpu_index")),
        "tailrace/max-per-node": quoted(pods["max_per_node"]) if "max_per_node" in pods else None,
    }
    if options.times:
        for key, name in ((CREATED, "created"), (DELETED, "deleted")):
            annotations[key] = _rfc3339(options.epoch_seconds + numbers(pods, name))
    if options.running_times:
        annotations[RUNNING_TIME] = _duration(pods["lifetime"])
    return annotations


def _gpu_resource(count: Any, milli: Any, options: PodsOptions) -> Template:
    amount = count * milli if options.gpu_resource == GPU_MILLI else count
    return {options.gpu_resource: Where(count > 0, quoted(amount))}


def _on_their_models(pods: Batch, options: PodsOptions) -> Where:
    models = sequences(texts(pods, "model_labels"), "|")
    term = {"matchExpressions": [{"key": options.model_label, "operator": "In", "values": models}]}
    return Where(is_given(texts(pods, "gpu_models")), {_REQUIRED: {"nodeSelectorTerms": [term]}})


def _one_per_node(pods: Batch, labels: Template) -> Template:
    def apart(mask: Any, key: str) -> Where:
        return Where(
            mask, {"labelSelector": {"matchLabels": {key: labels.get(key)}}, "topologyKey": _HOSTNAME}
        )

    is_limited = (numbers(pods, "max_per_node") == 1) & is_given(texts(pods, f"{LABEL}app"))
    return {_REQUIRED: [apart(is_limited, "app"), apart(numbers(pods, "needs_own_node", 0) > 0, JOB_LABEL)]}


def _let_finish(pods: Batch, metadata: Template) -> None:
    """Have KWOK's stock `pod-complete` stage end each pod whose lifetime is known."""
    lifetime = numbers(pods, "lifetime")
    delay = _duration(lifetime)
    metadata["annotations"] |= dict.fromkeys([f"{KWOK_STAGE}/delay", f"{KWOK_STAGE}/jitter-delay"], delay)
    # The stage takes only pods with an owner of kind Job. The garbage collector would delete a pod whose
    # batch/v1 Job does not exist, but it leaves alone an owner from a group that it cannot look up.
    owner = {"apiVersion": "tailrace/v1", "kind": "Job", "name": "trace", "uid": "tailrace-trace"}
    metadata["ownerReferences"] = Where(~np.isnan(lifetime), [owner])


def _node_template(nodes: Batch, options: PodsOptions) -> Template:
    name, gpus = _text(nodes, "name"), np.ceil(nodes["gpus"])
    labels, originals = _labels(nodes)
    labels |= {
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/os": "linux",
        _HOSTNAME: name,
        GPU_MODEL if options.target == "simulator" else options.model_label: _text(nodes, "model_labels"),
        "node-ip": _text(nodes, "node_ip"),
    }
    annotations = _annotations(nodes) | originals
    offered = _resources(nodes) | {"pods": "1001"}
    spec = {}
    if options.target == "simulator":
        offered[GPU_COUNT] = Where(gpus > 0, quoted(gpus))
        offered[GPU_MILLI] = Where(gpus > 0, quoted(gpus * 1000))
    else:
        offered |= _gpu_resource(nodes.get("whole_gpus", gpus), 1000, options) | _typed_gpus(nodes)
    if options.target == "kwok":
        labels["type"] = "kwok"
        annotations[KWOK_NODE] = "fake"
        spec["taints"] = [{"key": KWOK_NODE, "value": "fake", "effect": "NoSchedule"}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": spec,
        "status": {"allocatable": offered, "capacity": offered},
    }
