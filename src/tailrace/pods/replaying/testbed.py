"""Check the cluster, set it up for an experiment, and afterwards remove what was added to it."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tailrace.pods.manifests import parsing
from tailrace.pods.manifests.keys import KWOK_NODE
from tailrace.pods.options import ReplayOptions
from tailrace.pods.replaying.client import Client, ClusterError
from tailrace.pods.replaying.experiment import Experiment
from tailrace.pods.replaying.heartbeats import Heartbeats, ready_conditions
from tailrace.sdk import UsageError
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import shown
from tailrace.sdk.summary import counted

#: Everything that a replay creates has this label, with a value of its own, and nothing else is removed.
OWNER_LABEL = "tailrace/replay"

_NODES, _NAMESPACES = "/api/v1/nodes", "/api/v1/namespaces"
_KUEUE = "/apis/kueue.x-k8s.io"
_NOT_READY = "node.kubernetes.io/not-ready"
#: The scheduler hears of nodes and of pods separately, and must know every node before the first pod.
_SETTLING_SECONDS = 0.5
_NAMESPACE_REMOVAL_SECONDS = 30


def pods_path(namespace: str) -> str:
    return f"{_NAMESPACES}/{namespace}/pods"


def groups_path(group: Json) -> str:
    return f"/apis/{group['apiVersion']}/namespaces/{group['metadata'].get('namespace', 'default')}/podgroups"


def _name(document: Json) -> str:
    return document["metadata"]["name"]


def _labels(document: Json) -> Json:
    return document["metadata"].get("labels") or {}


class Testbed:
    def __init__(self, client: Client, experiment: Experiment, options: ReplayOptions) -> None:
        self.client, self.experiment, self.options = client, experiment, options
        self.owner = uuid.uuid4().hex[:12]
        self.selector = f"{OWNER_LABEL}={self.owner}"
        self.warnings: list[str] = []
        #: The nodes that the pods may use, and those of them that are still to be created.
        self.nodes: list[Json] = []
        self._new_nodes: list[Json] = []
        self._group_paths = sorted(set(map(groups_path, experiment.groups.values())))
        self._created_nodes: list[str] = []
        self.heartbeats = Heartbeats(client, self._created_nodes)
        self._earlier_workloads: set[str] = set()

    def owned(self, document: Json) -> Json:
        document["metadata"]["labels"][OWNER_LABEL] = self.owner
        return document

    def check(self) -> None:
        """Refuse a cluster on which the experiment could do harm or go wrong. This changes nothing."""
        present = {_name(node): node for node in self.client.items(_NODES)}
        pods = list(self.client.items("/api/v1/pods"))
        real = [
            n
            for n, node in present.items()
            if node["metadata"].get("annotations", {}).get(KWOK_NODE) != "fake"
        ]
        if real and not self.options.allow_real_nodes:
            raise UsageError(
                f"{self.client.server} has {counted(len(real), 'real nodes')}, such as {shown(real[0])}, "
                "on which pods would really run. To replay there all the same, add --allow-real-nodes."
            )
        if other := next(
            filter(None, (_labels(item).get(OWNER_LABEL) for item in (*present.values(), *pods))), None
        ):
            raise UsageError(
                f"another replay is running on {self.client.server}, or was killed there. "
                f"If it is over, remove what it left with: {self.removal_command(other)}"
            )
        self._choose_nodes(present)
        self._check_pods(pods)
        self._earlier_workloads = {workload["uid"] for _, workload in self._workloads()}
        for path in self._group_paths:
            if self.client.get(f"{path}?limit=1") is None:
                raise UsageError(
                    f"{self.client.server} does not know the PodGroups of {path.split('/')[2]}. "
                    "Install that gang scheduler, or convert the list without --gang."
                )

    def removal_command(self, owner: str) -> str:
        kinds = ",".join(
            ["pods,serviceaccounts,nodes", *{f"podgroups.{p.split('/')[2]}" for p in self._group_paths}]
        )
        return f"kubectl {self.client.kubectl_flags} delete {kinds} -A -l {OWNER_LABEL}={owner} --force"

    def _choose_nodes(self, present: dict[str, Json]) -> None:
        resources = ["cpu", "memory", *filter(None, [self.experiment.gpu_resource])]
        for node in self.experiment.nodes:
            twin = present.get(_name(node))
            if twin is None:
                self._new_nodes.append(node)
            elif any(round(parsing.offered(twin, r) - parsing.offered(node, r), 3) for r in resources):
                raise UsageError(
                    f"{self.client.server} already has a node {shown(_name(node))}, of another size. "
                    "Remove it, or use an empty cluster."
                )
        wanted = (self.experiment.selector or {}).items()
        self.nodes = [
            node for node in (*present.values(), *self._new_nodes) if wanted <= _labels(node).items()
        ]
        if not self.nodes:
            raise UsageError(
                f"neither {self.experiment.folder} nor {self.client.server} has a node for the pods. "
                "Convert the list with --target kwok, and a node list or --cluster."
            )
        others = set(map(_name, self.nodes)) - set(map(_name, self.experiment.nodes))
        if others and self.experiment.nodes:
            self.warnings.append(f"nodes that were in the cluster already, and took part: {len(others):,}.")

    def _check_pods(self, present: list[Json]) -> None:
        ours, nodes = {pod.key for pod in self.experiment.pods}, set(map(_name, self.nodes))
        for pod in present:
            if (pod["metadata"]["namespace"], _name(pod)) in ours:
                raise UsageError(
                    f"{self.client.server} already has a pod {shown(_name(pod))} in the namespace "
                    f"{pod['metadata']['namespace']}. Convert the list with another --namespace."
                )
        live = (pod for pod in present if pod["status"].get("phase") not in ("Succeeded", "Failed"))
        if others := sum(pod["spec"].get("nodeName") in nodes for pod in live):
            self.warnings.append(f"other pods on the nodes, whose use the results leave out: {others:,}.")

    def set_up(self) -> None:
        names = self.experiment.namespaces
        self._each(self._add_namespace, ({"metadata": {"name": name, "labels": {}}} for name in names))
        self._each(self._add_account, self.experiment.accounts)
        self.heartbeats.start()
        self._each(self._add_node, self._new_nodes)
        time.sleep(_SETTLING_SECONDS)

    def _each(self, action: Callable[[Any], object], items: Iterable[Any]) -> None:
        """On other threads, so that after Ctrl-C no request is still on its way when the removal begins."""
        pool = ThreadPoolExecutor(self.options.connections)
        try:
            list(pool.map(action, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def _add_namespace(self, namespace: Json) -> None:
        if self.client.get(f"{_NAMESPACES}/{_name(namespace)}") is None:
            self.client.request("POST", _NAMESPACES, self.owned(namespace))

    def _add_account(self, account: Json) -> None:
        namespace = account["metadata"].get("namespace", "default")
        if namespace in self.experiment.namespaces:
            self.client.create_if_absent(f"{_NAMESPACES}/{namespace}/serviceaccounts", self.owned(account))

    def _add_node(self, node: Json) -> None:
        node.setdefault("status", {})["conditions"] = ready_conditions()
        taints = self.client.request("POST", _NODES, self.owned(node))["spec"].get("taints", [])
        self._created_nodes.append(f"{_NODES}/{_name(node)}")
        # The API server taints each new node, and a bare one has no controller that would lift that.
        kept = [taint for taint in taints if taint["key"] != _NOT_READY]
        if kept != taints:
            self.client.patch(f"{_NODES}/{_name(node)}", {"spec": {"taints": kept}})

    def clear(self) -> None:
        """Remove every object that has this replay's label, and what Kueue made for its pods."""
        self.heartbeats.stop()
        names = self.experiment.namespaces
        accounts = (f"{_NAMESPACES}/{name}/serviceaccounts" for name in names)
        try:
            for path in map(pods_path, names):
                self._remove_ours(path)
            # After the pods, or Kueue would make their Workloads again.
            self._remove_workloads()
            for path in (*self._group_paths, _NODES, *accounts):
                self._remove_ours(path)
            for namespace in self.client.items(_NAMESPACES, labelSelector=self.selector):
                self._remove_namespace(namespace)
        except ClusterError as error:
            advice = f"Remove what the replay left there with: {self.removal_command(self.owner)}"
            raise ClusterError(f"{error}\n{advice}") from None

    def _remove_ours(self, path: str) -> None:
        ours = [item["metadata"] for item in self.client.items(path, labelSelector=self.selector)]
        self._each(lambda item: self._remove(path, item), ours)

    def _remove(self, path: str, metadata: Json) -> None:
        self.client.delete(f"{path}/{metadata['name']}", metadata["uid"])
        # Kueue's would keep a pod of a group that never finished, and with it the namespace.
        if metadata.get("finalizers"):
            self.client.patch(
                f"{path}/{metadata['name']}", {"metadata": {"uid": metadata["uid"], "finalizers": None}}
            )

    def _workloads(self) -> Iterator[tuple[str, Json]]:
        """The path and metadata of each of Kueue's Workloads in the pods' namespaces."""
        if self.experiment.uses_kueue and (group := self.client.get(_KUEUE)):
            for namespace in self.experiment.namespaces:
                path = f"{_KUEUE}/{group['preferredVersion']['version']}/namespaces/{namespace}/workloads"
                yield from ((path, item["metadata"]) for item in self.client.items(path))

    def _remove_workloads(self) -> None:
        """They lack our label. Kueue names a group's Workload after it, and makes the pods its owners."""
        pods, groups = {pod.key for pod in self.experiment.pods}, {pod.group for pod in self.experiment.pods}

        def is_ours(workload: Json) -> bool:
            namespace, owners = workload["namespace"], workload.get("ownerReferences") or []
            if workload["uid"] in self._earlier_workloads:
                return False
            if owners:
                return all(owner["kind"] == "Pod" and (namespace, owner["name"]) in pods for owner in owners)
            return (namespace, workload["name"]) in groups

        ours = [(path, workload) for path, workload in self._workloads() if is_ours(workload)]
        self._each(lambda pair: self._remove(*pair), ours)

    def _remove_namespace(self, namespace: Json) -> None:
        path = f"{_NAMESPACES}/{_name(namespace)}"
        kinds = ("pods", "serviceaccounts", "configmaps", "secrets", "services", "persistentvolumeclaims")
        contents = {(kind, _name(item)) for kind in kinds for item in self.client.items(f"{path}/{kind}")}
        from_controllers = {("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")}
        if others := contents - from_controllers:
            kind, name = min(others)
            self.warnings.append(f"the namespace {_name(namespace)} was kept, since it holds {kind}/{name}.")
            return
        self.client.delete(path, namespace["metadata"]["uid"])
        # The next replay cannot use a namespace that is being deleted, and only a controller ends that.
        deadline = time.monotonic() + (_NAMESPACE_REMOVAL_SECONDS if contents else 0)
        while (left := self.client.get(path)) and time.monotonic() < deadline:
            time.sleep(0.2)
        if left and not contents:
            self.client.request("PUT", f"{path}/finalize", left | {"spec": {"finalizers": []}})
