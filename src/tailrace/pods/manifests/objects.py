"""The Kubernetes objects of each target, as templates over a batch of pods or nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.manifests.templating import SEPARATOR, Where, join, sequences, strings
from tailrace.pods.manifests.yaml_text import dump
from tailrace.pods.options import GPU_MILLI, GPU_MODEL, PodsOptions
from tailrace.pods.readers.lists import ANNOTATION, LABEL

Template = dict[str, Any]

_GPU_COUNT = "alibabacloud.com/gpu-count"
_HOSTNAME = "kubernetes.io/hostname"
_KWOK_NODE = "kwok.x-k8s.io/node"
_KWOK_STAGE = "pod-complete.stage.kwok.x-k8s.io"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Our own, since `default` is made by a controller: too late for the first pods, or never without one.
_SERVICE_ACCOUNT = "tailrace"
_RESOURCES = {"cpu": ("cpu", "m"), "memory": ("memory", "Mi"), "disk": ("ephemeral-storage", "Mi")}


class _Batch:
    """A batch's columns as YAML text. A column that the list lacks is all null."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch

    def __getitem__(self, name: str) -> pa.Array:
        return self._batch[name] if name in self._batch.schema.names else pa.nulls(len(self._batch))

    def numbers(self, name: str) -> Any:
        return self[name].cast(pa.float64()).to_numpy(zero_copy_only=False)

    def has(self, name: str) -> Any:
        return self[name].is_valid().to_numpy(zero_copy_only=False)

    def text(self, name: str) -> pa.Array:
        return strings(self[name])

    def starting_with(self, prefix: str) -> Template:
        names = (name for name in self._batch.schema.names if name.startswith(prefix))
        return {name.removeprefix(prefix): self.text(name) for name in names}

    def resources(self, suffix: str = "") -> Template:
        """CPU, memory and disk, from the columns with that suffix where there are such."""
        names = self._batch.schema.names
        return {
            key: join(_whole(self.numbers(name + suffix if name + suffix in names else name)), unit)
            for name, (key, unit) in _RESOURCES.items()
        }


def _whole(values: Any) -> pa.Array:
    return pa.array(values, from_pandas=True).cast(pa.int64())


def _quoted(values: Any) -> pa.Array:
    return join("'", _whole(values), "'")


def _rfc3339(seconds: Any) -> pa.Array:
    moments = _whole(np.rint(seconds * 1000)).cast(pa.timestamp("ms")).cast(pa.string())
    text = pc.replace_substring(pc.replace_substring(moments, " ", "T"), ".000", "")
    return join("'", text, "Z'")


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


def pod_template(batch: pa.RecordBatch, options: PodsOptions) -> Template:
    pods = _Batch(batch)
    resources = {"requests": pods.resources(), "limits": pods.resources("_limit")}
    container = {"name": "main", "image": options.image, "imagePullPolicy": "Always", "resources": resources}
    metadata = {
        "name": pods.text("name"),
        "namespace": options.namespace,
        "labels": options.labels | pods.starting_with(LABEL),
        "annotations": _pod_annotations(pods, options),
    }
    spec: Template = {
        "containers": [container],
        "dnsPolicy": "Default",
        "restartPolicy": "OnFailure",
        "schedulerName": options.scheduler_name,
        "nodeSelector": {"node-ip": pods.text("node_ip")},
        "affinity": {"podAntiAffinity": _one_per_node(pods)},
    }
    if options.target != "simulator":
        gpus = _gpu_resource(pods.numbers("gpus"), pods.numbers("gpu_milli"), options)
        resources["requests"] |= gpus
        resources["limits"] |= gpus
        spec["affinity"]["nodeAffinity"] = _on_their_models(pods, options)
        spec["serviceAccountName"] = _SERVICE_ACCOUNT
    if options.target == "kwok":
        spec["nodeSelector"]["type"] = "kwok"
        spec["tolerations"] = [{"key": _KWOK_NODE, "operator": "Exists", "effect": "NoSchedule"}]
        _let_finish(pods, metadata)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _pod_annotations(pods: _Batch, options: PodsOptions) -> Template:
    has_gpu = pods.numbers("gpus") > 0
    annotations = pods.starting_with(ANNOTATION) | {
        _GPU_COUNT: Where(has_gpu, _quoted(pods.numbers("gpus"))),
        GPU_MILLI: Where(has_gpu, _quoted(pods.numbers("gpu_milli"))),
        GPU_MODEL: pods.text("gpu_models"),
        "alibabacloud.com/gpu-index": Where(has_gpu, pods.text("gpu_index")),
        "tailrace/max-per-node": _quoted(pods.numbers("max_per_node")),
    }
    if options.times:
        for event, name in (("creation", "created"), ("deletion", "deleted")):
            annotations[f"alibabacloud.com/{event}-time"] = _rfc3339(
                options.epoch_seconds + pods.numbers(name)
            )
    return annotations


def _gpu_resource(count: Any, milli: Any, options: PodsOptions) -> Template:
    amount = count * milli if options.gpu_resource == GPU_MILLI else count
    return {options.gpu_resource: Where(count > 0, _quoted(amount))}


def _on_their_models(pods: _Batch, options: PodsOptions) -> Where:
    models = sequences(pods["gpu_models"], "|")
    term = {"matchExpressions": [{"key": options.model_label, "operator": "In", "values": models}]}
    return Where(pods.has("gpu_models"), {_REQUIRED: {"nodeSelectorTerms": [term]}})


def _one_per_node(pods: _Batch) -> Where:
    term = {"labelSelector": {"matchLabels": {"app": pods.text(f"{LABEL}app")}}, "topologyKey": _HOSTNAME}
    return Where((pods.numbers("max_per_node") == 1) & pods.has(f"{LABEL}app"), {_REQUIRED: [term]})


def _let_finish(pods: _Batch, metadata: Template) -> None:
    """Have KWOK's stock `pod-complete` stage end each pod whose lifetime is known."""
    lifetime = pods.numbers("lifetime")
    milliseconds = np.rint(lifetime * 1000)
    delay = pc.if_else(
        milliseconds % 1000 == 0, join(_whole(milliseconds // 1000), "s"), join(_whole(milliseconds), "ms")
    )
    metadata["annotations"] |= dict.fromkeys([f"{_KWOK_STAGE}/delay", f"{_KWOK_STAGE}/jitter-delay"], delay)
    # The stage takes only pods with an owner of kind Job. The garbage collector would delete a pod whose
    # batch/v1 Job does not exist, but it leaves alone an owner from a group that it cannot look up.
    owner = {"apiVersion": "tailrace/v1", "kind": "Job", "name": "trace", "uid": "tailrace-trace"}
    metadata["ownerReferences"] = Where(~np.isnan(lifetime), [owner])


def node_template(batch: pa.RecordBatch, options: PodsOptions) -> Template:
    nodes = _Batch(batch)
    name, gpus = nodes.text("name"), nodes.numbers("gpus")
    labels = nodes.starting_with(LABEL) | {
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/os": "linux",
        _HOSTNAME: name,
        GPU_MODEL if options.target == "simulator" else options.model_label: nodes.text("gpu_model"),
        "node-ip": nodes.text("node_ip"),
    }
    annotations = nodes.starting_with(ANNOTATION)
    offered = nodes.resources() | {"pods": "1001"}
    spec = {}
    if options.target == "simulator":
        offered[_GPU_COUNT] = Where(gpus > 0, _quoted(gpus))
        offered[GPU_MILLI] = Where(gpus > 0, _quoted(gpus * 1000))
    else:
        offered |= _gpu_resource(gpus, 1000, options)
    if options.target == "kwok":
        labels["type"] = "kwok"
        annotations[_KWOK_NODE] = "fake"
        spec["taints"] = [{"key": _KWOK_NODE, "value": "fake", "effect": "NoSchedule"}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": spec,
        "status": {"allocatable": offered, "capacity": offered},
    }
