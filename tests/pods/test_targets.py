import pytest

from tailrace import pods
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import InputError, UsageError
from tests.pods.lists import (
    DLRM,
    NODES,
    PODS,
    SHORT,
    SPOT_JOBS,
    SPOT_NODES,
    A,
    annotations,
    documents,
    files,
    name,
    resources,
)

DELAY = "pod-complete.stage.kwok.x-k8s.io/delay"


def allowed_models(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchExpressions"]


def test_the_simulators_folder_holds_pods_and_nodes_and_its_config_lies_outside(convert):
    folder = convert(PODS, NODES).folder

    assert set(files(folder)) == {
        "pods/pods.yaml",
        "pods/nodes.yaml",
        "nodes/nodes.yaml",
        "pods.simon.yaml",
        "pods.scheduler.yaml",
    }
    [config] = documents(folder / "pods.simon.yaml")
    assert (config["apiVersion"], config["kind"]) == ("simon/v1alpha1", "Config")
    assert config["spec"] == {"cluster": {"customConfig": "pods"}}


def test_kwok_nodes_are_fake_and_pods_tolerate_them(convert):
    result = convert(PODS, NODES, target="kwok")
    node, pair = result.nodes[1], result.pods[2]

    assert [d["kind"] for d in documents(result.folder / "pods/pods.yaml")[:2]] == [
        "Namespace",
        "ServiceAccount",
    ]
    assert annotations(node) == {"kwok.x-k8s.io/node": "fake"}
    assert node["spec"]["taints"] == [{"key": "kwok.x-k8s.io/node", "value": "fake", "effect": "NoSchedule"}]
    assert node["status"]["capacity"]["nvidia.com/gpu"] == resources(pair)["limits"]["nvidia.com/gpu"] == "2"
    assert pair["spec"]["nodeSelector"] == {"type": "kwok"}
    assert allowed_models(pair) == [{"key": A + "gpu-card-model", "operator": "In", "values": ["V100", "T4"]}]
    assert "pods that share a GPU now request a whole one: 1." in result.warnings


def test_kwok_pods_finish_after_their_running_time(convert):
    timed, dlrm = convert(PODS, target="kwok", speedup=40), convert(DLRM, target="kwok")

    assert [annotations(pod)[DELAY] for pod in timed.pods] == ["2250ms", "4500ms", "7500ms", "0s"]
    assert {pod["metadata"]["ownerReferences"][0]["kind"] for pod in timed.pods} == {"Job"}
    assert ["ownerReferences" in pod["metadata"] for pod in dlrm.pods] == [False, True, False]
    assert "which KWOK will never finish: 2." in dlrm.warnings


def test_a_real_cluster_gets_pods_and_no_nodes_with_them(convert):
    result = convert(
        PODS, NODES, target="kubernetes", gpu_resource=A + "gpu-milli", model_label="gpu.product"
    )
    plain, share, *_ = result.pods

    assert set(files(result.folder)) == {"pods/pods.yaml", "nodes/nodes.yaml"}
    assert b"kwok" not in b"".join(files(result.folder).values())
    assert resources(plain)["requests"] == {"cpu": "4000m", "memory": "1024Mi"}
    assert resources(share)["requests"][A + "gpu-milli"] == "250"
    assert allowed_models(share)[0]["key"] == "gpu.product"
    assert result.warnings == ""


def test_namespace_image_scheduler_and_labels(convert):
    pod = convert(PODS, namespace="123", image="lab/x:1", scheduler_name="no", labels="a.b/c=1,on=").pods[0]

    assert pod["metadata"] == {"name": "plain", "namespace": "123", "labels": {"a.b/c": "1", "on": ""}}
    assert (pod["spec"]["containers"][0]["image"], pod["spec"]["schedulerName"]) == ("lab/x:1", "no")


def test_a_label_that_the_list_sets_is_not_overridden_in_silence(convert):
    result = convert(DLRM, labels="app=mine")

    assert result.pods[0]["metadata"]["labels"]["app"] == "app_0"
    assert "its own values for the label app" in result.warnings


def test_times_count_from_the_epoch(convert):
    share = annotations(convert(PODS, times=True, epoch="2026-01-31T23:59:00+01:00").pods[1])

    assert share[A + "creation-time"] == "2026-01-31T22:59:50Z"
    assert share[A + "deletion-time"] == "2026-01-31T23:03:10Z"


def test_pinning_is_opt_in(convert):
    text = (
        SHORT.strip()
        + ",ip,gpu_index\na,1,1,3,1000,,10.0.0.1,2-3-4\nb,1,1,0,0,,10.0.0.2,0\nc,1,1,1,9,,,1.0\n"
    )

    pinned = convert(text, pin=True).pods

    assert [pod["spec"].get("nodeSelector", {}).get("node-ip") for pod in pinned] == [
        "10.0.0.1",
        "10.0.0.2",
        None,
    ]
    assert [annotations(pod).get(A + "gpu-index") for pod in pinned] == ["2-3-4", None, "1"]
    assert b"10.0.0" not in files(convert(text).folder)["pods/pods.yaml"]


@pytest.mark.parametrize(
    ("options", "columns"),
    [({"times": True}, "creation_time and deletion_time"), ({"pin": True}, "ip"), ({"qos": "LS"}, "qos")],
)
def test_an_option_names_the_columns_that_it_lacks(convert, options, columns):
    with pytest.raises(InputError, match=f"pods.csv, header: the .* option needs a column {columns}"):
        convert(SHORT + "a,1,1,0,0,\n", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"namespace": "a.b"}, "not a valid namespace"),
        ({"image": "a b"}, "not a valid image"),
        ({"labels": "a=b c"}, "not a valid label value"),
        ({"labels": "a/b/c=d"}, "not a valid name"),
        ({"gpu_resource": "gpu"}, "not an extended resource"),
        ({"epoch": "Monday"}, "not a date"),
        ({"node_memory": "512"}, "with its unit"),
        ({"start": "2h", "end": "90m"}, "start must come before end"),
        ({"speedup": 2}, "Turn the times option on"),
        ({"load": "nan"}, "load"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        pods.PodsOptions.parse(options)


def test_each_pod_list_gets_the_node_list_of_its_trace(tmp_path):
    lists = {"pods": PODS, "jobs": SPOT_JOBS, "gpu_node": NODES, "spot": SPOT_NODES}
    lists["all_node"] = NODES + "cpu-1,32000,65536,0,\n"
    for stem, text in lists.items():
        (tmp_path / f"{stem}.csv").write_text(text)

    summary = pods.convert(tmp_path, tmp_path / "out")

    assert {r["name"]: r["node_list"] for r in summary.details["pod_lists"]} == {
        "jobs": "spot",
        "pods": "gpu_node",
    }
    assert "gpu_node was taken as the cluster. The nodes option chooses another." in summary.warnings


def test_a_choice_between_node_lists_is_not_guessed(tmp_path):
    for stem, text in {"pods": PODS, "old": NODES, "new": NODES + "more,1,1,0,\n"}.items():
        (tmp_path / f"{stem}.csv").write_text(text)

    with pytest.raises(InputError, match="its nodes could be 'new' or 'old'"):
        pods.convert(tmp_path, tmp_path / "out")


def test_the_nodes_option_chooses_and_an_earlier_choice_is_pointed_out(tmp_path):
    for stem, text in {"pods": PODS, "first": NODES, "second": SPOT_NODES}.items():
        (tmp_path / f"{stem}.csv").write_text(text)

    def run(stem):
        options = pods.PodsOptions(nodes=str(tmp_path / f"{stem}.csv"), accept=["unfit-pods"])
        return pods.convert(tmp_path / "pods.csv", tmp_path / "out", options)

    run("first")
    with pytest.raises(DoubtfulResult, match=r"first\.yaml is not from this run"):
        run("second")
    (tmp_path / "out/pods/first.yaml").unlink()
    run("second")
    assert list(map(name, documents(tmp_path / "out/pods/second.yaml"))) == ["node-0", "node-1"]
    with pytest.raises(InputError, match="needs a node list, and this is a pod list"):
        run("pods")


@pytest.mark.parametrize(("given", "profile"), [(None, "simon-scheduler"), ("mine", "mine")])
def test_the_simulators_scheduler_has_a_profile_for_the_pods(convert, given, profile):
    [config] = convert(PODS, NODES, scheduler_name=given).documents("pods.scheduler.yaml")

    assert config["kind"] == "KubeSchedulerConfiguration"
    assert [entry["schedulerName"] for entry in config["profiles"]] == [profile]
    assert config["profiles"][0]["plugins"]["bind"]["enabled"] == [{"name": "Simon"}]


def test_running_times_leave_out_the_wait(convert):
    result = convert(PODS, target="kubernetes", running_times=True)

    assert [annotations(pod)["tailrace/running-time"] for pod in result.pods] == ["90s", "180s", "300s", "0s"]
