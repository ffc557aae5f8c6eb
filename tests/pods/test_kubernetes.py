"""The manifests in a real kube-apiserver, through kubectl, and under the real kube-scheduler."""

import csv
import json
import time
from collections import Counter

import pytest

from benchmarks.generators.pods import write_nodes, write_pods
from tailrace import pods
from tailrace.pods.manifests import rules
from tests.pods.control_plane import ControlPlane, require, wait_for
from tests.pods.lists import (
    AWKWARD,
    DLRM,
    FAMILIES,
    NODES,
    PODS,
    SHORT,
    TARGETS,
    annotations,
    as_csv,
    documents,
    name,
    write_family,
)


def check_accepted(cluster, namespace, lists, out, target, **options):
    options = pods.PodsOptions(target=target, namespace=namespace, labels={"run": "1"}, **options)
    summary = pods.convert(lists, out, options)
    if target == "simulator":  # The simulator needs neither, so its manifests have neither.
        cluster.create("namespaces", "Namespace", namespace)
        cluster.create(f"namespaces/{namespace}/serviceaccounts", "ServiceAccount", "default")
    folders = ["-f", out / "pods", *(["-f", out / "nodes"] if target == "kubernetes" else [])]

    created = cluster.kubectl("create", "--validate=strict", "-o=name", *folders)

    kinds = Counter(line.partition("/")[0] for line in created.split())
    assert (kinds["pod"], kinds["node"]) == (summary.figures["pods"], summary.figures["nodes"])
    assert kinds["pod"] and kinds["node"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_api_server_accepts(cluster, namespace, tmp_path, family, target):
    lists = write_family(family, tmp_path / "in", 6)
    options = {"pin": True} if family == "v2026 hourly" else {"times": True}

    check_accepted(cluster, namespace, lists, tmp_path / "out", target, scheduler_name="other", **options)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("pod_list", "node_list", "step"),
    [
        ("openb_pod_list_gpuspec33", "openb_node_list_all_node", 200),
        ("v2025_dlrm_sample", "openb_node_list_gpu_node", 25),
        ("v2026_spot_jobs_readme_rows", "v2026_spot_node_info_df", 2),
    ],
)
def test_the_api_server_accepts_published_rows(
    cluster, namespace, tmp_path, reference_data, pod_list, node_list, step, target
):
    for stem, source, every in (("pods", pod_list, step), ("nodes", node_list, 150)):
        header, *rows = (reference_data / "pods" / f"{source}.csv").read_text().splitlines(keepends=True)
        (tmp_path / f"{stem}.csv").write_text(header + "".join(rows[::every]))

    check_accepted(cluster, namespace, tmp_path, tmp_path / "out", target, times=True, scheduler_name="other")


def test_text_reaches_the_server_unchanged(cluster, namespace, convert):
    labels = [text if rules.LABEL_VALUE.allows(text) else "x" for text in AWKWARD]
    rows = [
        (number, 1, label, text) for number, (label, text) in enumerate(zip(labels, AWKWARD, strict=True))
    ]
    column_map = "pods: {columns: {name: id, cpu: cpu}, labels: {'on': tag}, annotations: {'1': note}}"
    result = convert(
        as_csv([("id", "cpu", "tag", "note"), *rows]),
        None,
        column_map,
        target="kubernetes",
        namespace=namespace,
    )

    cluster.kubectl("create", "-f", result.folder / "pods")

    stored = sorted(cluster.items(f"namespaces/{namespace}/pods"), key=lambda pod: int(name(pod)))
    assert [annotations(pod)["1"] for pod in stored] == AWKWARD
    assert [pod["metadata"]["labels"]["on"] for pod in stored] == labels


def test_the_server_and_our_rules_agree_on_names_and_labels(cluster):
    texts = ["a", "0", "A", "a_b", "a.b", "a..b", "a.-b", "-a", "a-", "a b", "a|b", "é", "a\n"]
    texts += ["a" * length for length in (63, 64, 253, 254)]
    nodes = [{"name": text} for text in texts]
    nodes += [{"name": f"label-{number}", "labels": {"key": text}} for number, text in enumerate(texts)]
    stream = "".join(json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": node}) for node in nodes)

    accepted = cluster.run("create", "--dry-run=server", "-o=name", "-f", "-", text=stream).stdout.split()

    ours = [text for text in texts if rules.NAME.allows(text)]
    ours += [f"label-{number}" for number, text in enumerate(texts) if rules.LABEL_VALUE.allows(text)]
    assert accepted == [f"node/{text}" for text in ours]


def schedule(cluster, namespace, folder):
    """Create the nodes and then the pods. Once each has been tried, return each pod's node, or None."""
    cluster.kubectl("create", "-f", folder / "pods/nodes.yaml", "-f", folder / "pods/pods.yaml")
    total = f"/{len(documents(folder / 'pods/nodes.yaml'))} nodes"

    def is_decided(pod):
        # The scheduler may try a pod before it has heard of every node.
        messages = (condition.get("message", "") for condition in pod["status"].get("conditions", []))
        return "nodeName" in pod["spec"] or any(total in message for message in messages)

    def placements():
        found = cluster.items(f"namespaces/{namespace}/pods")
        return all(map(is_decided, found)) and {name(pod): pod["spec"].get("nodeName") for pod in found}

    return wait_for(placements, "the scheduler")


def rows_by(path, key):
    with path.open() as file:
        return {row[key]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    "resource", ["nvidia.com/gpu", pytest.param("alibabacloud.com/gpu-milli", marks=pytest.mark.slow)]
)
def test_kwok_pods_land_only_on_nodes_with_their_gpu_model_and_count(cluster, namespace, tmp_path, resource):
    write_nodes(tmp_path / "nodes.csv", 8)
    write_pods(tmp_path / "pods.csv", 70, choosy=0.7)
    with (tmp_path / "pods.csv").open("a") as file:
        file.write("no-such-model,1,1,1,1000,H100,LS,Running,0,1,0\n")
        file.write("too-many,1,1,16,1000,,LS,Running,0,1,0\n")
    options = pods.PodsOptions(accept="unfit-pods", target="kwok", namespace=namespace, gpu_resource=resource)
    summary = pods.convert(tmp_path, tmp_path / "out", options)

    placed = schedule(cluster, namespace, tmp_path / "out")

    asked, nodes = rows_by(tmp_path / "pods.csv", "name"), rows_by(tmp_path / "nodes.csv", "sn")
    taken, choosy = Counter(), 0
    for pod, node in ((asked[pod], nodes[node]) for pod, node in placed.items() if node):
        assert not pod["gpu_spec"] or node["model"] in pod["gpu_spec"].split("|")
        taken[node["sn"]] += int(pod["num_gpu"]) * (int(pod["gpu_milli"]) if "milli" in resource else 1000)
        choosy += bool(pod["gpu_spec"])
    assert all(milli <= 1000 * int(nodes[node]["gpu"]) for node, milli in taken.items())
    assert choosy >= 5
    assert placed["no-such-model"] is None and placed["too-many"] is None
    # Some that would fit an empty node were left out, so the GPUs did run short.
    assert list(placed.values()).count(None) > summary.figures["pods_that_fit_no_node"]


def test_an_app_with_one_instance_per_node_is_spread(cluster, namespace, convert):
    header, first, *_ = DLRM.splitlines(keepends=True)
    instances = "".join(first.replace("instance_7", f"instance_{number}") for number in range(3))
    result = convert(header + instances, NODES, target="kwok", namespace=namespace)

    assert Counter(schedule(cluster, namespace, result.folder).values()) == {"t4-0": 1, "v-0": 1, None: 1}


def test_a_pinned_pod_lands_on_its_node(cluster, namespace, convert):
    nodes = "sn,cpu_milli,memory_mib,gpu,model,ip\nbig,64000,999,0,,10.0.0.1\nsmall,2000,9,0,,10.0.0.2\n"
    pod_list = SHORT.strip() + ",ip\na,1000,8,0,0,,10.0.0.2\n"
    result = convert(pod_list, nodes, target="kwok", namespace=namespace, pin=True)

    assert schedule(cluster, namespace, result.folder) == {"a": "small"}


@pytest.mark.slow
def test_the_garbage_collector_spares_pods_with_our_stand_in_owner(tmp_path, convert):
    require("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
    ours = (convert(PODS, target="kwok").folder / "pods/pods.yaml").read_text()
    with ControlPlane(tmp_path) as cluster:
        cluster.start_api_server()
        cluster.kubectl("create", "-f", "-", text=ours)
        cluster.kubectl(
            "create", "-f", "-", text=ours.replace("tailrace/", "batch/").replace("paib-", "lost-")
        )

        cluster.start_component("kube-controller-manager", "--controllers=garbagecollector")
        wait_for(lambda: not cluster.items("namespaces/lost-gpu/pods"), "the pods of a missing Job to go")
        time.sleep(1)

        assert len(cluster.items("namespaces/paib-gpu/pods")) == 4
