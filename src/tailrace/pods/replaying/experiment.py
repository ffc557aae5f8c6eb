"""Load a folder of manifests as an experiment: nodes, and pods with their arrival and running times."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec

from tailrace.pods.batches.columns import JOB_LABEL
from tailrace.pods.gpu_types import MIG_RESOURCE, TYPE_RESOURCE, share_of_card
from tailrace.pods.manifests import parsing, rules
from tailrace.pods.manifests.keys import CREATED, DELETED, GPU_COUNT, KUEUE_QUEUE, KWOK_STAGE, VOLCANO_GROUP
from tailrace.pods.manifests.simulator import CONFIG_SUFFIXES
from tailrace.pods.options import GPU_MILLI
from tailrace.sdk import InputError
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location, list_files

MAX_PODS = 1_000_000

_USUAL_RESOURCE = "nvidia.com/gpu"

#: A namespace and a name.
Key = tuple[str, str]


@dataclass(slots=True)
class Pod:
    key: Key
    job: str
    body: bytes  #: As JSON, which takes a fifth of the memory of a dict.
    gpus: float
    arrival: float  #: Seconds after the first pod's.
    running: float  #: Seconds, or NaN for a pod that never ends.

    @property
    def group(self) -> Key:
        """Its PodGroup, if it has one."""
        return self.key[0], self.job


@dataclass
class Experiment:
    folder: Location
    pods: list[Pod] = field(default_factory=list)  #: In the order of their arrival.
    nodes: list[Json] = field(default_factory=list)
    accounts: list[Json] = field(default_factory=list)
    groups: dict[Key, Json] = field(default_factory=dict)
    gpu_resource: str | None = None
    uses_kueue: bool = False
    schedulers: set[str] = field(default_factory=set)
    #: The node labels that every pod selects.
    selector: dict[str, str] | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def namespaces(self) -> list[str]:
        return sorted({pod.key[0] for pod in self.pods})

    def count_gpus(self, resources: Iterable[str], amount: Callable[[str], float]) -> float:
        """In cards. `amount` says how much of a resource a pod requests, or a node offers."""
        whole = amount(self.gpu_resource or _USUAL_RESOURCE) / (1000 if self.gpu_resource == GPU_MILLI else 1)
        slices = (name for name in resources if name.startswith(MIG_RESOURCE))
        return whole + sum(amount(name) * float(share_of_card(name)) for name in slices)

    def offered_gpus(self, node: Json) -> float:
        return self.count_gpus(node.get("status", {}).get("capacity", {}), partial(parsing.offered, node))


def load_experiment(folder: Location, scheduler_name: str | None) -> Experiment:
    loader = _Loader(Experiment(_folder_with_pods(folder)), scheduler_name)
    for path in _manifest_files(loader.experiment.folder):
        for document in parsing.read_documents(path):
            place = f"{document['kind']} {shown(document['metadata']['name'])}"
            try:
                loader.add(document)
            except ValueError as error:
                raise InputError(path, f"{str(error).rstrip('.')}.", place) from None
            except (KeyError, TypeError, AttributeError):
                raise InputError(path, "it is not laid out as Kubernetes expects.", place) from None
    return loader.finished()


def _manifest_files(folder: Location) -> list[Location]:
    files = (file for file in list_files(folder) if "/" not in file.name)
    return [
        f.path for f in files if f.name.endswith((".yaml", ".yml")) and not f.name.endswith(CONFIG_SUFFIXES)
    ]


def _folder_with_pods(folder: Location) -> Location:
    """The folder itself or, given the whole output of a conversion, its only pod list's."""
    if not folder.is_dir():
        raise InputError(folder, "no such folder. Give one that `tailrace pods convert` wrote.")
    if _manifest_files(folder):
        return folder
    found = list(_pod_lists(folder))
    if len(found) > 1:
        raise InputError(
            folder, f"it holds several pod lists. Give one of their folders: {', '.join(found)}."
        )
    return folder / found[0] if found else folder


def _pod_lists(folder: Location) -> Iterator[str]:
    for file in list_files(folder):
        stem = file.name.partition("/")[0]
        if file.name == f"{stem}/{stem}.yaml":
            first = next(parsing.read_documents(file.path), None)
            if first and first["kind"] != "Node":
                yield stem


def _key(document: Json) -> Key:
    return document["metadata"].get("namespace", "default"), document["metadata"]["name"]


class _Loader:
    def __init__(self, experiment: Experiment, scheduler_name: str | None) -> None:
        self.experiment, self._scheduler_name = experiment, scheduler_name
        self._seen: set[tuple[str, Key]] = set()
        #: The pods that state no running time, each with its deletion time.
        self._deletions: list[tuple[Pod, float]] = []

    def add(self, document: Json) -> None:
        kind, key, experiment = document["kind"], _key(document), self.experiment
        if (kind, key) in self._seen and kind not in ("Namespace", "ServiceAccount"):
            raise ValueError("it is in the folder twice. Is a file left from an earlier conversion?")
        self._seen.add((kind, key))
        rules.NAMESPACE.check(key[0])  # Both become part of a URL.
        rules.NAME.check(key[1])
        if kind == "Pod":
            self._add_pod(document)
        elif kind == "Node":
            experiment.nodes.append(document)
        elif kind == "ServiceAccount":
            experiment.accounts.append(document)
        elif kind == "PodGroup":
            if not re.fullmatch(r"[a-z0-9.-]+/\w+", str(document.get("apiVersion"))):
                raise ValueError("its apiVersion is not a group and a version")
            experiment.groups[key] = document
        elif kind != "Namespace":
            raise ValueError("a replay creates only pods, nodes, PodGroups, namespaces and service accounts")

    def _add_pod(self, document: Json) -> None:
        experiment, metadata, spec = self.experiment, document["metadata"], document["spec"]
        if len(experiment.pods) == MAX_PODS:
            raise ValueError(
                f"a replay takes at most {MAX_PODS:,} pods. Convert a part, with --start and --end"
            )
        gpus = self._gpus(document)
        arrival, running = parsing.moment(document, CREATED), parsing.running_seconds(document)
        spec["schedulerName"] = self._scheduler_name or spec.get("schedulerName", "default-scheduler")
        experiment.schedulers.add(spec["schedulerName"])
        experiment.uses_kueue |= KUEUE_QUEUE in metadata["labels"]
        selected = spec.get("nodeSelector", {})
        common = selected if experiment.selector is None else experiment.selector
        experiment.selector = dict(common.items() & selected.items())
        # The replay ends the pod, so a KWOK controller must not.
        metadata.pop("ownerReferences", None)
        metadata["annotations"] = {
            k: v for k, v in metadata["annotations"].items() if not k.startswith(KWOK_STAGE)
        }
        job = metadata["annotations"].get(VOLCANO_GROUP) or metadata["labels"].get(
            JOB_LABEL, metadata["name"]
        )
        pod = Pod(_key(document), job, msgspec.json.encode(document), gpus, arrival, running)
        experiment.pods.append(pod)
        if math.isnan(running) and DELETED in metadata["annotations"]:
            self._deletions.append((pod, parsing.moment(document, DELETED)))

    def _gpus(self, document: Json) -> float:
        experiment = self.experiment
        amounts = (container.get("resources") or {} for container in document["spec"]["containers"])
        names = [name for amount in amounts for name in amount.get("limits", {}) if "/" in name]
        if not names:
            if GPU_COUNT in document["metadata"]["annotations"]:
                raise ValueError(
                    "its GPUs are only annotations for the simulator, which a scheduler ignores. "
                    "Convert the list with --target kwok --times"
                )
            return 0
        untyped = (name for name in names if not name.startswith((MIG_RESOURCE, TYPE_RESOURCE)))
        experiment.gpu_resource = experiment.gpu_resource or next(untyped, None)
        gpus = experiment.count_gpus(set(names), partial(parsing.requested, document))
        if math.isnan(gpus):
            raise ValueError("its request for GPUs is not a number")
        return gpus

    def finished(self) -> Experiment:
        experiment, pods = self.experiment, self.experiment.pods
        if not pods:
            raise InputError(experiment.folder, "it holds no pods. Give the folder of a pod list.")
        first = min((pod.arrival for pod in pods if not math.isnan(pod.arrival)), default=None)
        if first is None:
            experiment.warnings.append(
                "no pod has an arrival time, so all came at once. Convert with --times."
            )
        for pod, deleted in self._deletions:
            began = first if math.isnan(pod.arrival) else pod.arrival
            pod.running = math.nan if began is None else max(0, deleted - began)
        if self._deletions:
            experiment.warnings.append(
                "pods that ran from their creation time to their deletion time, which includes their wait in "
                f"the trace: {len(self._deletions):,}. Convert with --running-times."
            )
        for pod in pods:
            pod.arrival = 0 if first is None or math.isnan(pod.arrival) else pod.arrival - first
        pods.sort(key=lambda pod: pod.arrival)
        return experiment
