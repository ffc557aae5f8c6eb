import itertools
from dataclasses import dataclass
from pathlib import Path

import pytest

from tailrace import pods
from tailrace.sdk.summary import Summary
from tests.pods.control_plane import ControlPlane, require
from tests.pods.lists import documents


@dataclass
class Converted:
    folder: Path
    summary: Summary

    def documents(self, path="pods/pods.yaml"):
        return documents(self.folder / path)

    @property
    def pods(self):
        return documents(self.folder / "pods/pods.yaml", "Pod")

    @property
    def nodes(self):
        """The nodes beside the pods."""
        return documents(self.folder / "pods/nodes.yaml")

    @property
    def warnings(self):
        return "\n".join(self.summary.warnings)


@pytest.fixture
def convert(tmp_path):
    """Convert a pod list, and perhaps a node list and a column map, each given as its content."""
    runs = itertools.count()

    def run(pod_list, node_list=None, column_map=None, **options):
        folder = tmp_path / str(next(runs))
        (folder / "in").mkdir(parents=True)
        for name, content in {"pods.csv": pod_list, "nodes.csv": node_list, "map.yaml": column_map}.items():
            if content is not None:
                (folder / "in" / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if column_map is not None:
            options["column_map"] = str(folder / "in/map.yaml")
        summary = pods.convert(folder / "in", folder / "out", pods.PodsOptions.parse(options))
        return Converted(folder / "out", summary)

    return run


_namespaces = (f"test-{number}" for number in itertools.count())


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    require("etcd", "kube-apiserver", "kube-scheduler", "kubectl")
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start_api_server()
        plane.start_scheduler()
        yield plane


@pytest.fixture
def namespace():
    return next(_namespaces)


@pytest.fixture
def cluster(control_plane, namespace):
    """The control plane, with no other test's nodes or pods in it."""
    yield control_plane
    control_plane.delete_all("nodes")
    control_plane.delete_all(f"namespaces/{namespace}/pods")


@pytest.fixture(scope="package")
def _pod_group_definitions(control_plane, reference_data):
    control_plane.kubectl("create", "-f", reference_data / "pods/crds")
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")


@pytest.fixture
def gang_cluster(cluster, _pod_group_definitions):
    """The cluster, knowing the PodGroups of Volcano and of the coscheduling plugin."""
    return cluster
