"""How fast kube-scheduler places pods with no replay in the way, on a control plane on loopback."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.pods.control_plane import ControlPlane


def missing_programs():
    return [
        name for name in ("etcd", "kube-apiserver", "kube-scheduler", "kubectl") if not shutil.which(name)
    ]


@contextmanager
def control_plane(folder):
    folder.mkdir()
    with ControlPlane(folder) as plane:
        plane.start_api_server()
        yield plane


def start_scheduler(plane):
    plane.start_scheduler()
    time.sleep(3)  # So that its start is not timed.


def seconds_to_place(plane, manifests, count, *, create_first):
    """Until the last pod is bound: from the first creation, or else from the first binding."""
    plane.kubectl("create", "-f", manifests / "cluster.yaml")
    create = ("create", "--validate=false", "-f", manifests / "jobs.yaml")
    if create_first:
        plane.kubectl(*create)
    else:
        start_scheduler(plane)
    changes, first, bound = plane.watch("pods"), None, set()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(plane.start_scheduler if create_first else lambda: plane.kubectl(*create))
        while len(bound) < count:
            pod = next(changes)
            if "nodeName" in pod["spec"]:
                bound.add(pod["metadata"]["name"])
            if first is None and (bound or not create_first):
                first = time.perf_counter()
        return time.perf_counter() - first
