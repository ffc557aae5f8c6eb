"""Replays against a real kube-apiserver and kube-scheduler."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailrace import pods
from tailrace.pods.replaying.timeline import means_between, timeline
from tailrace.sdk.errors import InputError, TailraceError, UsageError
from tests.pods.control_plane import ControlPlane, require, wait_for
from tests.pods.lists import PODS, SACCT, SINFO, SPOT_JOBS, name
from tests.reports import body_of, drawn_charts

pytest.importorskip("kubernetes", reason="the extra `replay` is not installed")

HEADER = "name,cpu_milli,num_gpu,creation_time,deletion_time\n"
ENDLESS = HEADER + "a,1,1,0,99999\nb,1,1,0,99999\nlate,1,1,99999,99999\n"
NODE = "1x gpus=2 cpu=8 memory=8G"
FAKE = {"kwok.x-k8s.io/node": "fake"}


@pytest.fixture
def manifests(convert, namespace):
    def write(pod_list, node_list=None, **options):
        options = {"target": "kwok", "times": True, "namespace": namespace, "accept": "unfit-pods"} | options
        return convert(pod_list, node_list, **options).folder / "pods"

    return write


def replay(cluster, folder, output, **options):
    summary = pods.replay(folder, cluster.kubeconfig, output, pods.ReplayOptions(**options))
    return summary, {row["name"]: row for row in pq.read_table(output / "pods.parquet").to_pylist()}


def contents(cluster):
    kinds = ("nodes", "pods", "namespaces", "serviceaccounts")
    return {(kind, name(item)) for kind in kinds for item in cluster.items(kind)}


def add(cluster, kind, metadata, **rest):
    cluster.kubectl(
        "create", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": kind, "metadata": metadata, **rest})
    )


def test_a_pod_waits_until_another_has_run_its_time(cluster, manifests, tmp_path):
    rows = "first,1,2,1000,1100\nsecond,1,2,1050,1070\nhuge,1,4,1000,1010\nendless,1,0,1000,\n"
    before = contents(cluster)

    summary, result = replay(
        cluster, manifests(HEADER + rows, cluster=NODE), tmp_path / "r", speedup=50, patience=3
    )

    first, second = result["first"], result["second"]
    assert {pod: row["outcome"] for pod, row in result.items()} == {
        "first": "finished",
        "second": "finished",
        "huge": "never_placed",
        "endless": "running",
    }
    assert (first["arrival_seconds"], second["arrival_seconds"], second["node"]) == (0, 50, "node-0000")
    assert second["created_seconds"] >= 50
    assert first["start_seconds"] + 100 <= first["end_seconds"] <= second["start_seconds"]
    assert second["end_seconds"] >= second["start_seconds"] + 20
    assert second["wait_seconds"] == pytest.approx(second["start_seconds"] - 50)
    assert "Insufficient nvidia.com/gpu" in result["huge"]["reason"]
    assert (summary.rows_out, summary.set_aside) == (3, {"never_placed": 1})
    assert summary.figures["peak_gpu_use_share"] == 1
    assert contents(cluster) == before


@pytest.mark.slow
def test_workers_that_ran_one_after_the_other_are_pointed_out(cluster, manifests, tmp_path):
    job = SPOT_JOBS.splitlines()[0] + "\n7,1,,1,2,2,0,1,HP\n"

    summary, _ = replay(cluster, manifests(job, cluster=NODE), tmp_path / "r", speedup=10)

    assert "jobs whose workers never all ran at once" in summary.warnings[0]


@pytest.mark.slow
def test_a_pod_that_someone_else_removes_is_recorded_as_evicted(cluster, namespace, manifests, tmp_path):
    folder = manifests(HEADER + "a,1,1,0,99999\n", cluster=NODE)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(replay, cluster, folder, tmp_path / "r")
        wait_for(lambda: any("nodeName" in pod["spec"] for pod in cluster.items("pods")), "the pod")
        cluster.delete_all(f"namespaces/{namespace}/pods")
        _, result = running.result(timeout=60)

    assert (result["a"]["outcome"], result["a"]["node"]) == ("evicted", "node-0000")


def test_packing_leaves_less_fragmentation_than_spreading(cluster, manifests, tmp_path, tailrace):
    rows = "".join(f"small-{n},1,1,0,\n" for n in range(8)) + "large,1,8,1,\n"
    folder, results = manifests(HEADER + rows, cluster="4x gpus=8 cpu=8 memory=8G"), {}

    for profile in ("spreading", "packing"):
        _, results[profile] = replay(
            cluster, folder, tmp_path / profile, scheduler_name=profile, patience=2, connections=1
        )

    fragmented = {
        p: pq.read_table(tmp_path / p / "timeline.parquet")["gpus_fragmented"][-1].as_py() for p in results
    }
    assert fragmented == {"spreading": 24, "packing": 0}
    assert [rows["large"]["outcome"] for rows in results.values()] == ["never_placed", "running"]
    report = tmp_path / "both.html"
    printed = tailrace("pods", "compare", tmp_path / "spreading", tmp_path / "packing", "-o", report)
    assert ["Pods", "never", "placed", "1", "0"] in [line.split() for line in printed.stdout.splitlines()]
    assert "differ" not in printed.stderr
    assert "Insufficient nvidia.com/gpu" in body_of(report)
    drawn = drawn_charts(report)
    assert {"GPUs in use", "Fragmentation", "Waiting time", "The replay's own lag"} <= set(drawn)
    assert all({"spreading", "packing"} <= set(texts) for texts in drawn.values())


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow)]
)
def test_a_stopped_replay_removes_only_what_it_created(
    cluster, namespace, manifests, tmp_path, number, status
):
    cluster.create("namespaces", "Namespace", namespace)
    cluster.create(f"namespaces/{namespace}/serviceaccounts", "ServiceAccount", "tailrace")
    add(cluster, "Node", {"name": "theirs", "annotations": FAKE})
    spec = {
        "serviceAccountName": "tailrace",
        "schedulerName": "none",
        "containers": [{"name": "c", "image": "x"}],
    }
    add(cluster, "Pod", {"name": "theirs", "namespace": namespace}, spec=spec)
    before, folder = contents(cluster), manifests(ENDLESS, cluster=NODE)
    command = [sys.executable, "-m", "tailrace", "pods", "replay", folder, "--kubeconfig", cluster.kubeconfig]

    with subprocess.Popen([*command, "-o", tmp_path / "r"]) as process:
        try:
            wait_for(lambda: sum("nodeName" in pod["spec"] for pod in cluster.items("pods")) == 2, "two pods")
            with pytest.raises(UsageError, match="another replay is running"):
                replay(cluster, folder, tmp_path / "second")
        finally:
            process.send_signal(number)

    assert process.returncode == status
    assert contents(cluster) == before
    about = json.loads((tmp_path / "r/replay.json").read_text())
    assert (about["is_complete"], about["outcomes"]) == (False, {"running": 2, "not_created": 1})


def test_real_nodes_are_refused_unless_allowed(cluster, manifests, tmp_path):
    offered = {"cpu": "8", "pods": "9", "nvidia.com/gpu": "2"}
    add(cluster, "Node", {"name": "real"}, status={"capacity": offered})
    folder, before = (
        manifests(HEADER + "a,1,1,0,1\n", target="kubernetes", running_times=True),
        contents(cluster),
    )

    with pytest.raises(UsageError, match=r"1 real node, such as 'real'.*--allow-real-nodes"):
        replay(cluster, folder, tmp_path / "r")
    assert not (tmp_path / "r").exists()
    summary, result = replay(cluster, folder, tmp_path / "r", speedup=100, allow_real_nodes=True)

    assert (result["a"]["node"], result["a"]["outcome"], summary.warnings) == ("real", "finished", [])
    assert contents(cluster) == before


def test_a_name_in_use_is_refused_and_its_owner_left_alone(cluster, manifests, tmp_path):
    folder = manifests(ENDLESS, cluster=NODE)
    cluster.kubectl("create", "-f", folder)
    before = contents(cluster)

    with pytest.raises(UsageError, match="already has a pod 'a'"):
        replay(cluster, folder, tmp_path / "r")
    with pytest.raises(UsageError, match="already has a node 'node-0000', of another size"):
        replay(cluster, manifests(ENDLESS, cluster="1x gpus=4 cpu=8 memory=8G"), tmp_path / "r")

    assert contents(cluster) == before


def test_a_scheduler_that_is_not_there_is_an_error(cluster, manifests, tmp_path):
    before = contents(cluster)

    with pytest.raises(TailraceError, match="no scheduler called 'nobody' has looked at any pod"):
        replay(
            cluster, manifests(ENDLESS, cluster=NODE), tmp_path / "r", scheduler_name="nobody", patience=0.3
        )

    assert contents(cluster) == before
    assert not (tmp_path / "r").exists()


@pytest.mark.slow
def test_pod_groups_are_created_and_removed(gang_cluster, namespace, manifests, tmp_path):
    folder = manifests(SACCT, SINFO, gang="volcano")
    groups = f"/apis/scheduling.volcano.sh/v1beta1/namespaces/{namespace}/podgroups"
    version = json.loads(gang_cluster.kubectl("get", "--raw", groups))["metadata"]["resourceVersion"]

    summary, result = replay(
        gang_cluster, folder.parent, tmp_path / "r", speedup=1e6, scheduler_name="packing", patience=3
    )

    history = gang_cluster.kubectl(
        "get", "--raw", f"{groups}?watch=1&resourceVersion={version}&timeoutSeconds=1"
    )
    assert (
        sorted(json.loads(event)["type"] for event in history.splitlines()) == ["ADDED"] * 2 + ["DELETED"] * 2
    )
    assert [row["job"] for row in result.values()] == ["job-101", "job-101", "job-103"]
    assert any("Lower the speedup" in warning for warning in summary.warnings)


@pytest.mark.slow
def test_a_cluster_with_its_stock_admission_and_controllers(manifests, tmp_path, monkeypatch):
    """The second pod comes well after the controller would have given up on a silent node."""
    monkeypatch.setattr("tailrace.pods.replaying.heartbeats.INTERVAL_SECONDS", 1)
    limits = ["--node-monitor-period=1s", "--node-monitor-grace-period=8s", "--node-startup-grace-period=8s"]
    require("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
    folder = manifests(HEADER + "a,1,1,0,1\nb,1,1,16,17\n", cluster="2x gpus=2 cpu=8 memory=8G")
    with ControlPlane(tmp_path) as cluster:
        cluster.start_api_server(taints_new_nodes=True)
        cluster.start_scheduler()
        cluster.start_component(
            "kube-controller-manager", "--controllers=namespace,serviceaccount,nodelifecycle", *limits
        )
        wait_for(
            lambda: len(cluster.items("serviceaccounts")) == len(cluster.items("namespaces")), "controllers"
        )
        before = contents(cluster)

        _, result = replay(cluster, folder, tmp_path / "r", patience=30)

        assert [row["outcome"] for row in result.values()] == ["finished"] * 2
        assert contents(cluster) == before


@pytest.mark.slow
def test_a_watch_that_has_expired_lists_again(manifests, tmp_path, monkeypatch):
    """The first watch is held back until a pod is bound, and the server has forgotten that event."""
    from tailrace.pods.replaying.client import Client

    require("etcd", "etcdctl", "kube-apiserver", "kube-scheduler")
    watch, replies = Client.watch, []

    def late_watch(client, path, **query):
        if replies:
            return watch(client, path, **query)
        wait_for(lambda: any("nodeName" in pod["spec"] for pod in cluster.items("pods")), "the pod")
        cluster.forget_events()
        replies.extend(watch(client, path, **query))
        return replies

    monkeypatch.setattr(Client, "watch", late_watch)
    folder = manifests(HEADER + "a,1,2,0,1\nb,1,2,0,1\n", cluster=NODE)
    with ControlPlane(tmp_path) as cluster:
        cluster.start_api_server("--watch-cache=false")
        cluster.start_scheduler()

        _, result = replay(cluster, folder, tmp_path / "r", patience=60)

    assert json.loads(replies[0])["object"]["code"] == 410
    assert [row["outcome"] for row in result.values()] == ["finished"] * 2


@pytest.mark.slow
def test_a_stopped_replay_removes_the_workloads_that_kueue_made_for_it(
    cluster, namespace, manifests, tmp_path
):
    """The test does what Kueue would: it adds a finalizer to the pod, and a Workload that the pod owns."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    names = {"plural": "workloads", "kind": "Workload"}
    spec = {"group": "kueue.x-k8s.io", "scope": "Namespaced", "names": names, "versions": versions}
    definition = {
        "name": "workloads.kueue.x-k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved"},
    }
    add(cluster, "CustomResourceDefinition", definition, apiVersion="apiextensions.k8s.io/v1", spec=spec)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster.create("namespaces", "Namespace", namespace)
    folder = manifests(ENDLESS, cluster=NODE, gang="kueue")
    command = [sys.executable, "-m", "tailrace", "pods", "replay", folder, "--kubeconfig", cluster.kubeconfig]

    with subprocess.Popen([*command, "-o", tmp_path / "r"]) as process:
        try:
            wait_for(lambda: sum("nodeName" in pod["spec"] for pod in cluster.items("pods")) == 2, "two pods")
            held = json.dumps({"metadata": {"finalizers": ["kueue.x-k8s.io/managed"]}})
            cluster.kubectl("patch", "pod", "a", "-n", namespace, "-p", held)
            for owner in ("a", "theirs"):
                metadata = {
                    "name": f"pod-{owner}",
                    "namespace": namespace,
                    "finalizers": ["kueue.x-k8s.io/resource-in-use"],
                    "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": owner}],
                }
                add(cluster, "Workload", metadata, apiVersion="kueue.x-k8s.io/v1beta1")
        finally:
            process.send_signal(signal.SIGINT)

    assert cluster.kubectl("get", "workloads", "-n", namespace, "-o=name").split("/")[1:] == ["pod-theirs\n"]
    assert cluster.items("pods") == []


@pytest.mark.slow
def test_slices_types_and_workers_land_where_they_did_under_slurm(cluster, manifests, tmp_path):
    nodes = (
        "NODELIST|CPUS|MEMORY|GRES\nmixed|64|9999|gpu:T4:1,gpu:V100:2\nsliced|64|9999|gpu:h200_1g.18gb:7\n"
    )
    requests = ["gres/gpu:t4=1,node=1"] * 2 + [
        "gres/gpu:v100=2,node=1",
        "gres/gpu:h200_1g.18gb=7,node=1",
        "node=2",
    ]
    jobs = "JobID|Start|End|AllocTRES\n" + "".join(
        f"{n}|{1767607200 + n}|Unknown|cpu=2,{request}\n" for n, request in enumerate(requests)
    )
    folder = manifests(jobs, nodes)

    summary, result = replay(cluster, folder, tmp_path / "r", speedup=20, patience=3, connections=1)

    assert [row["node"] for row in result.values()][:4] == ["mixed", None, "mixed", "sliced"]
    assert {result["job-4-0"]["node"], result["job-4-1"]["node"]} == {"mixed", "sliced"}
    assert summary.figures["peak_gpu_use_share"] == 1


@pytest.mark.slow
def test_a_simulation_starts_pods_when_the_real_scheduler_does(cluster, manifests, tmp_path):
    """`large` is passed by `small` and `last`. A second of the replay is 100 of the trace."""
    rows = "first,1,1,0,400\nlarge,1,2,100,300\nsmall,1,1,200,800\nlast,1,1,300,500\n"
    folder = manifests(HEADER + rows, cluster=NODE)
    options = pods.PodsOptions(cluster=[NODE], queueing="skip")

    _, real = replay(cluster, folder, tmp_path / "real", speedup=100)
    pods.simulate(folder.parent.parent / "in", tmp_path / "simulated", ["best-fit"], options)

    simulated = pq.read_table(tmp_path / "simulated/best-fit/pods.parquet").to_pydict()
    assert simulated["wait_seconds"] == [0, 700, 0, 100]
    assert [row["wait_seconds"] for row in real.values()] == pytest.approx(simulated["wait_seconds"], abs=300)
    assert max(real, key=lambda pod: real[pod]["start_seconds"]) == "large"
    compared = pods.compare_replays([tmp_path / "real", tmp_path / "simulated"], tmp_path / "both.html")
    assert list(compared.details["figures"]) == ["real", "simulated"]
    assert not any("differ" in warning or "lacks" in warning for warning in compared.warnings)


@pytest.mark.slow
def test_only_the_named_kubeconfig_is_used(cluster, manifests, tmp_path, tailrace):
    folder, before = manifests(ENDLESS, cluster=NODE), contents(cluster)
    (tmp_path / "empty").touch()
    # The default that must be ignored is this test's own cluster.
    default = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(tmp_path)}

    tailrace("pods", "replay", folder, "-o", tmp_path / "r", status=2, env=default)
    for wrong in ("", tmp_path / "empty"):
        result = tailrace(
            "pods", "replay", folder, "-o", tmp_path / "r", "--kubeconfig", wrong, status=2, env=default
        )
        assert "kubeconfig" in result.stderr

    assert contents(cluster) == before


def test_folders_that_cannot_be_replayed_are_explained(cluster, manifests, tmp_path):
    doubled = manifests(PODS, cluster=NODE)
    (doubled / "old.yaml").write_bytes((doubled / "cluster.yaml").read_bytes())
    faults = {
        manifests(PODS, target="simulator"): "Pod 'share': its GPUs are only annotations.*--target kwok",
        manifests(PODS): "has a node for the pods",
        manifests(SACCT, cluster=NODE).parent / "cluster": "it holds no pods",
        doubled: "Node 'node-0000': it is in the folder twice",
        tmp_path / "missing": "no such folder",
    }

    for folder, message in faults.items():
        with pytest.raises((InputError, UsageError), match=message):
            replay(cluster, folder, tmp_path / "r")


def test_the_timeline_of_a_known_history():
    columns = ["gpus", "node", "arrival_seconds", "created_seconds", "start_seconds", "end_seconds"]
    history = [
        (1.0, "a", 0.0, 0.0, 0.0, 20.0),
        (4.0, "b", 0.0, 0.0, 10.0, None),
        (4.0, None, 10.0, 10.0, None, None),
    ]
    table = pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in history])

    states = timeline(table, {"a": 4, "b": 4})

    assert states.to_pydict() == {
        "seconds": [0, 10, 20],
        "pods_waiting": [1, 1, 1],
        "pods_running": [1, 2, 1],
        "gpus_in_use": [1, 5, 4],
        "gpus_fragmented": [3, 3, 0],
        "gpus_unusable": [2, 2, 0],
    }
    assert means_between(states, "gpus_in_use", pa.array([0, 20, 40]).to_numpy()).tolist() == [3, 4]
