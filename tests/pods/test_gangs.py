"""A job's workers as one group."""

import pytest

from tailrace import pods
from tailrace.pods.workload import workers
from tailrace.sdk.errors import UsageError
from tests.pods.lists import PODS, SACCT, SINFO, annotations, name

KUEUE = "kueue.x-k8s.io/"


@pytest.mark.parametrize("batch_pods", [1, 100])
def test_a_volcano_group_comes_before_its_workers(convert, monkeypatch, batch_pods):
    monkeypatch.setattr(workers, "BATCH_PODS", batch_pods)

    _, _, group, worker, *rest = convert(SACCT, target="kwok", gang="volcano", queue="lab").documents()

    needed = {"cpu": "32000m", "memory": "65536Mi", "nvidia.com/gpu": "8"}
    assert (group["apiVersion"], name(group)) == ("scheduling.volcano.sh/v1beta1", "job-101")
    assert group["spec"] == {"minMember": 2, "minResources": needed, "queue": "lab"}
    assert annotations(worker)["scheduling.k8s.io/group-name"] == "job-101"
    assert worker["spec"]["schedulerName"] == "volcano"
    assert list(map(name, rest)) == ["job-101-1", "job-103", "job-103-0"]


def test_a_coscheduling_group_is_named_by_its_workers_label(convert):
    _, _, group, worker, *_ = convert(SACCT, target="kubernetes", gang="coscheduling").documents()

    assert (group["apiVersion"], group["spec"]["minMember"]) == ("scheduling.x-k8s.io/v1alpha1", 2)
    assert worker["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == name(group)


def test_kueue_counts_labelled_pods(convert):
    result = convert(SACCT, target="kubernetes", gang="kueue")

    assert "PodGroup" not in {document["kind"] for document in result.documents()}
    wanted = {KUEUE + "queue-name": "default", KUEUE + "pod-group-name": "job-101"}
    assert result.pods[1]["metadata"]["labels"].items() >= wanted.items()
    assert [annotations(pod)[KUEUE + "pod-group-total-count"] for pod in result.pods] == ["2", "2", "1"]


def test_gangs_that_cannot_work_are_pointed_out(convert):
    small = convert(
        SACCT,
        cluster="1x gpus=4 cpu=64 memory=1T model=a100",
        target="kwok",
        gang="kueue",
        accept="unfit-pods",
    )

    assert "gangs that need more GPUs than the whole cluster has: 1." in small.warnings
    assert "there are no gangs to write" in convert(PODS, target="kwok", gang="volcano").warnings
    with pytest.raises(UsageError, match="the simulator has no gang scheduling"):
        pods.PodsOptions.parse({"gang": "volcano"})


@pytest.mark.parametrize("gang", ["volcano", "coscheduling", "kueue"])
def test_the_api_server_accepts_gangs(gang_cluster, namespace, convert, gang):
    result = convert(SACCT, SINFO, target="kwok", gang=gang, namespace=namespace, scheduler_name="other")

    created = gang_cluster.kubectl("create", "--validate=strict", "-o=name", "-f", result.folder / "pods")

    kinds = [line.partition("/")[0].partition(".")[0] for line in created.split()]
    assert (kinds.count("pod"), kinds.count("podgroup")) == (3, 0 if gang == "kueue" else 2)
