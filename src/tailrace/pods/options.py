"""The options of the pods pipeline, and those of a replay."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from tailrace.pods.manifests import rules
from tailrace.pods.readers.node_shapes import parse_shapes, split_cluster
from tailrace.sdk import TextOptions, option
from tailrace.sdk.errors import shown
from tailrace.sdk.options import Model
from tailrace.sdk.resources import parse_size

GPU_MILLI = "alibabacloud.com/gpu-milli"
GPU_MODEL = "alibabacloud.com/gpu-card-model"
#: What a node gets where its list and the options are silent: enough never to be the limit.
ASSUMED_SIZES = {"memory": "2T", "disk": "16T"}

POLICIES = ("random", "dot-product", "best-fit", "clustering", "packing", "fgd")

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _unix_seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{shown(text)} is not a date such as 2026-01-31T13:45:00Z") from None
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"{shown(text)} is not between the years 1970 and 3000")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _check_node_size(text: str) -> None:
    if not 1 << 20 <= parse_size(text) <= 1 << 60:
        raise ValueError(f"{shown(text)} is not a node's size. Write it with its unit, such as 512G")


def _check_labels(labels: dict[str, str]) -> None:
    for key, value in labels.items():
        rules.check_key(key)
        rules.LABEL_VALUE.check(value)


_CHECKS: dict[str, Any] = {
    "namespace": rules.NAMESPACE.check,
    "image": rules.IMAGE.check,
    "scheduler_name": rules.NAME.check,
    "queue": rules.QUEUE.check,
    "cluster": parse_shapes,
    "other_clusters": lambda texts: [parse_shapes(split_cluster(text)[1]) for text in texts],
    "labels": _check_labels,
    "epoch": _unix_seconds,
    "gpu_resource": rules.check_extended_resource,
    "model_label": rules.check_key,
    "node_memory": _check_node_size,
    "node_disk": _check_node_size,
}


class PodsOptions(TextOptions):
    """The defaults give what the converter published with the v2023 trace gives, byte for byte."""

    target: Literal["simulator", "kwok", "kubernetes"] = option(
        "simulator", "What will load the manifests: the HKUST simulator, KWOK or a real cluster."
    )
    nodes: str | None = option(
        None, "The node list for every pod list. Default: one of the inputs.", is_path=True
    )
    cluster: list[str] = option(
        [], "Nodes to use in place of a node list, such as `16x gpus=8 cpu=96 memory=768G model=a100`."
    )
    column_map: str | None = option(
        None, "A YAML file that names the columns of your own export.", is_path=True
    )

    namespace: str = option("paib-gpu", "The pods' namespace.")
    image: str = option("tensorflow:latest", "The pods' image.")
    scheduler_name: str | None = option(None, "The scheduler that the pods ask for.")
    gang: Literal["volcano", "coscheduling", "kueue"] | None = option(
        None, "For kwok and kubernetes: write each job's workers as one group for this gang scheduler."
    )
    queue: str = option("default", "The queue of the gangs, for Volcano and Kueue.")
    labels: dict[str, str] = option({}, "Labels to add to every pod.")
    pin: bool = option(False, "Tie each pod to the node and GPUs in its ip and gpu_index columns.")
    times: bool = option(False, "Write creation and deletion times as RFC 3339 annotations.")
    running_times: bool = option(
        False, "Write each pod's running time as an annotation, for a replay. The kwok target has its own."
    )
    epoch: str = option("1970-01-01T00:00:00Z", "The date of second 0 of the trace.")
    gpu_resource: str = option(
        "nvidia.com/gpu", f"For kwok and kubernetes: the GPU resource. {GPU_MILLI} counts thousandths."
    )
    model_label: str = option(GPU_MODEL, "For kwok and kubernetes: the node label with the GPU model.")
    ignore_models: bool = option(False, "Let every pod run on any GPU model.")
    node_memory: str | None = option(
        None, f"Each node's memory, if its list has none. Default: {ASSUMED_SIZES['memory']}."
    )
    node_disk: str | None = option(
        None, f"Each node's disk, if its list has none. Default: {ASSUMED_SIZES['disk']} if pods need disk."
    )

    start: str | None = option(None, "Keep pods created at this time or later: seconds, 12h, 30d or a date.")
    end: str | None = option(None, "Keep pods created before this time.")
    gpu_models: list[str] = option(
        [], "Keep pods that name one of these GPU models; `any` if they name none."
    )
    qos: list[str] = option([], "Keep pods of these QoS classes or job types.")
    phases: list[str] = option([], "Keep pods in these phases.")
    load: float | None = option(
        None,
        "Sample or repeat pods until they request this share of the nodes' GPUs, such as 1.3.",
        gt=0,
        le=1000,
    )
    seed: int = option(0, "The seed for choosing those pods, and a simulation's first seed.", ge=0)
    speedup: float = option(1, "Make time pass this many times faster.", ge=1, le=1e9)

    simulate: list[str] = option([], f"Simulate the pods under these policies: {', '.join(POLICIES)}.")
    queueing: Literal["fifo", "skip", "backfill"] = option(
        "fifo", "Whether simulated jobs start strictly in order, skip those that do not fit, or backfill."
    )
    other_clusters: list[str] = option(
        [],
        "More clusters to simulate, with `+` between shapes. `+2x gpus=8 cpu=96` adds to the list's nodes.",
    )
    seeds: int | None = option(
        None, "How many seeds to simulate. Default: 10 with load, and otherwise 1.", ge=1, le=10_000
    )
    policy_file: str | None = option(
        None, "A Python file with scoring functions, which are policies too.", is_path=True, in_form=False
    )

    @field_validator(*_CHECKS)
    @classmethod
    def _is_valid(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None:
            _CHECKS[str(info.field_name)](value)
        return value

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        start, end = self.window
        if start >= end:
            raise ValueError("start must come before end")
        if self.speedup != 1 and not (self.times or self.running_times or self.target == "kwok"):
            raise ValueError("speedup changes times, which are not written. Turn the times option on")
        if self.gang and self.target == "simulator":
            raise ValueError("the simulator has no gang scheduling. Set target to kwok or kubernetes")
        if self.cluster and self.nodes:
            raise ValueError("cluster and nodes both give the nodes. Set only one of them")
        for name in self.simulate:
            if name not in POLICIES and not (self.policy_file and name.isidentifier()):
                raise ValueError(f"{shown(name)} is no policy. Use {', '.join(POLICIES)}, or set policy_file")
        if self.simulate and self.pin:
            raise ValueError("pin leaves a simulated policy nothing to choose. Set only one of them")
        return self

    @property
    def counts_whole_gpus(self) -> bool:
        """Whether the target's scheduler takes a pod that shares a GPU to need all of it."""
        return self.target != "simulator" and self.gpu_resource != GPU_MILLI

    @property
    def epoch_seconds(self) -> float:
        return _unix_seconds(self.epoch)

    @property
    def window(self) -> tuple[float, float]:
        """`start` and `end`, in seconds of the trace."""
        return self._trace_seconds(self.start or "0"), (
            self._trace_seconds(self.end) if self.end else float("inf")
        )

    def _trace_seconds(self, text: str) -> float:
        if span := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhd]?)", text.strip()):
            return float(span[1]) * _SECONDS[span[2]]
        try:
            return _unix_seconds(text) - self.epoch_seconds
        except ValueError:
            advice = "Write seconds, 90m, 12h, 30d or 2026-01-31T13:45:00Z"
            raise ValueError(f"{shown(text)} cannot be a start or an end. {advice}") from None


class ReplayOptions(Model):
    speedup: float = option(1, "Make time pass this many times faster.", gt=0, le=1e9)
    scheduler_name: str | None = option(None, "The scheduler or profile to use, in place of the pods' own.")
    context: str | None = option(None, "The context in the kubeconfig file. Default: its current one.")
    allow_real_nodes: bool = option(False, "Replay on a cluster that has real nodes, where pods really run.")
    patience: float = option(
        15, "Real seconds to wait for the scheduler, once nothing else can happen.", gt=0, le=86400
    )
    connections: int = option(
        8, "Requests to send at once. With 1, pods that arrive together keep their order.", ge=1, le=256
    )

    @field_validator("scheduler_name")
    @classmethod
    def _is_name(cls, name: str | None) -> str | None:
        return name and rules.NAME.check(name)
