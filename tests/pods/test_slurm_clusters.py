"""What real clusters have: several types of GPU, MIG slices, suspended jobs, and more than one cluster."""

import json

import pytest

from tailrace import pods
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import InputError, UsageError
from tests.pods.lists import SACCT, SINFO, A, annotations, files, name, resources, sizes

DELAY = "pod-complete.stage.kwok.x-k8s.io/delay"
NODES = "NODELIST|CPUS|MEMORY|GRES\n"


def jobs(*requests):
    rows = (f"{number}|cpu=8,mem=8G,{request}\n" for number, request in enumerate(requests, 1))
    return "JobID|AllocTRES\n" + "".join(rows)


def gpu_resources(amounts):
    return {key: int(value) for key, value in amounts.items() if "/" in key}


@pytest.mark.parametrize(
    "nodes",
    [{"node_list": NODES + "g|64|99999|gpu:A100:4\n"}, {"cluster": "1x gpus=4 cpu=8 memory=9G model=A100"}],
)
def test_gpu_types_match_in_any_letter_case(convert, nodes):
    result = convert(jobs("gres/gpu:a100=2,gres/gpu=2,node=1"), **nodes)

    [node] = result.nodes if "node_list" in nodes else result.documents("pods/cluster.yaml")
    assert (
        annotations(result.pods[0])[A + "gpu-card-model"] == node["metadata"]["labels"][A + "gpu-card-model"]
    )
    assert result.warnings == ""


def test_a_slice_is_a_resource_of_its_own_and_counts_as_its_share(convert):
    listing = (
        NODES + "n1|64|99999|gpu:a100:3(S:0-1),gpu:1g.10gb:7(S:0)\nn2|64|99999|gpu:nvidia_a100_1g.5gb:28\n"
    )
    listed = jobs("gres/gpu:nvidia_a100_1g.5gb=7,gres/gpu=7,node=1", "gres/gpu:1g.10gb=1,gres/gpu=1,node=1")

    kwok, simulator = convert(listed, listing, target="kwok"), convert(listed, listing)

    assert [gpu_resources(node["status"]["capacity"]) for node in kwok.nodes] == [
        {"nvidia.com/gpu": 3, "nvidia.com/mig-1g.10gb": 7},
        {"nvidia.com/mig-1g.5gb": 28},
    ]
    assert gpu_resources(resources(kwok.pods[0])["limits"]) == {"nvidia.com/mig-1g.5gb": 7}
    assert [size[0] for size in sizes(simulator.pods).values()] == [1, 0.142]
    assert [node["status"]["capacity"][A + "gpu-count"] for node in simulator.nodes] == ["4", "4"]
    for result in (kwok, simulator):
        figures = result.summary.figures
        assert (figures["gpus_requested"], figures["gpus_in_nodes"], figures["pods_that_fit_no_node"]) == (
            1.143,
            8,
            0,
        )


@pytest.mark.parametrize(
    ("request_", "gpus"),
    [
        ("a30_2g.12gb=1,node=1", 0.5),
        ("h100_3g.40gb=2,node=1", 0.857),
        ("1g.10gb+me=7,node=2", 1),
        ("a100_80gb=1,node=1", 1),
    ],
)
def test_shares_of_a_card(convert, request_, gpus):
    assert convert(jobs(f"gres/gpu:{request_}"), target="kwok").summary.figures["gpus_requested"] == gpus


def test_a_node_keeps_each_of_its_types(convert):
    listing = NODES + "both|64|99999|gpu:t4:1,gpu:v100:2\nplain|64|99999|gpu:t4:1\n"
    fitting = ["gres/gpu:t4=1,node=1", "gres/gpu:t4=1,gres/gpu:v100=2,node=1", "gres/gpu=3,node=1"]

    result = convert(jobs(*fitting, "gres/gpu:t4=2,node=1"), listing, target="kwok", accept="unfit-pods")

    assert [gpu_resources(node["status"]["capacity"]) for node in result.nodes] == [
        {"nvidia.com/gpu": 3, "tailrace/gpu-t4": 1, "tailrace/gpu-v100": 2},
        {"nvidia.com/gpu": 1, "tailrace/gpu-t4": 1},
    ]
    assert annotations(result.pods[0])[A + "gpu-card-model"] == "t4-v100|t4"
    assert "1 of 4, such as 'job-4-0'" in result.warnings


@pytest.mark.parametrize(
    ("listed", "kind"),
    [
        (jobs("node=1"), "AccountingStorageTRES.*untracked-gpus"),
        ("JobID|NCPUS\n1|1\n", "untracked-gpus"),
        (jobs("gres/gpu=1,node=1", "gres/shard=2,node=1"), "shared-gpus"),
        (jobs("gres/gpu=4,node=4"), "unfit-pods"),
        ("Cluster|JobID|AllocTRES\na|1|cpu=1,gres/gpu=1,node=1\nb|1|cpu=1,node=1\n", "mixed-clusters"),
    ],
    ids=range(5),
)
def test_doubts(convert, listed, kind):
    with pytest.raises(DoubtfulResult, match=kind):
        convert(listed, SINFO)


def test_clusters_stay_apart(convert, tmp_path):
    listed = "Cluster|JobID|Start|End|AllocTRES\n" + "".join(
        f"{cluster}|{job}|1767607200|1767607300|cpu=1,gres/gpu={gpus},node=1\n"
        for cluster, job, gpus in [("north", 7, 2), ("south", 7, 1), ("north", 8, 2)]
    )
    listing = f"CLUSTER: north\n{NODES}g1|32|9999|gpu:2\n\nCLUSTER: south\n{NODES}g1|64|9999|gpu:4\n"

    result = convert(listed, listing)
    pods.simulate(result.folder.parent / "in", tmp_path / "simulated", ["best-fit"])

    assert {name(pod): pod["spec"]["nodeSelector"]["cluster"] for pod in result.pods} == {
        "north-job-7-0": "north",
        "south-job-7-0": "south",
        "north-job-8-0": "north",
    }
    assert {name(node): node["metadata"]["labels"]["cluster"] for node in result.nodes} == {
        "north-g1": "north",
        "south-g1": "south",
    }
    [variant] = json.loads((tmp_path / "simulated/simulation.json").read_text())["variants"]
    assert variant["mean_wait_seconds"] == pytest.approx(100 / 3, abs=0.001)
    with pytest.raises(DoubtfulResult, match="such as 'north-job-8-0'"):
        convert(
            listed.replace(
                "8|1767607200|1767607300|cpu=1,gres/gpu=2", "8|1767607200|1767607300|cpu=1,gres/gpu=4"
            ),
            listing,
        )


@pytest.mark.parametrize("columns", [("Elapsed", "02:00:00"), ("Suspended", "08:00:00")])
def test_suspended_time_is_not_running_time(convert, columns):
    text = "JobID|NCPUS|Start|End|{}\n7|1|2026-01-01T00:00:00|2026-01-01T10:00:00|{}\n".format(*columns)

    result = convert(text, target="kwok", times=True)

    assert annotations(result.pods[0])[DELAY] == "7200s"
    assert annotations(result.pods[0])[A + "deletion-time"] == "2026-01-01T10:00:00Z"
    assert set(result.summary.chart_data["pods"]["running"]) == {7200}


def test_labels_in_other_scripts_stay_apart_and_keep_their_text(convert):
    users = ["张三", "李四", "José", "Josè", "x" * 70, "x" * 71]
    text = "JobID|NCPUS|User\n" + "".join(f"{number}|1|{user}\n" for number, user in enumerate(users))

    found = convert(text).pods

    assert len({pod["metadata"]["labels"]["user"] for pod in found}) == len(users)
    assert [annotations(pod)["tailrace/label-user"] for pod in found] == users


def test_only_the_workers_of_a_job_on_several_nodes_keep_apart(convert):
    first, _, alone = convert(SACCT, SINFO).pods

    [term] = first["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["labelSelector"] == {"matchLabels": {"scheduling.x-k8s.io/pod-group": "job-101"}}
    assert "affinity" not in alone["spec"]


@pytest.mark.parametrize("is_recent", [False, True], ids=["21.08", "24.05"])
def test_json_gives_the_pods_of_the_table(convert, is_recent):
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0} if is_recent else value

    def job(job_id, state, start, end, array=(0, None)):
        counts = [
            ("cpu", "", 8),
            ("mem", "", 2048),
            ("energy", "", -2),
            ("node", "", 2),
            ("gres", "gpu:a100", 2),
        ]
        return {
            "job_id": job_id,
            "user": "ann",
            "array": {"job_id": array[0], "task_id": number(array[1])},
            "state": {"current": [state] if is_recent else state},
            "time": {"submission": 1767607200, "start": start, "end": end, "elapsed": 60, "limit": number(5)},
            "tres": {
                "allocated": [dict(zip(("type", "name", "count"), c, strict=True)) for c in counts if start]
            },
        }

    listed = [
        job(7, "COMPLETED", 1767607260, 1767607320),
        job(9, "RUNNING", 1767607260, 0, array=(8, 0)),
        job(10, "PENDING", 0, 0),
    ]
    tres = "cpu=8,mem=2G,node=2,gres/gpu:a100=2"
    table = f"JobID|User|Submit|Start|End|AllocTRES\n7|ann|1767607200|1767607260|1767607320|{tres}\n"
    table += f"8_0|ann|1767607200|1767607260|Unknown|{tres}\n"

    result = convert(json.dumps({"jobs": listed, "meta": {}}), target="kwok", times=True)

    assert files(result.folder) == files(convert(table, target="kwok", times=True).folder)
    assert result.summary.set_aside == {"never_started": 1}


SWF = """\
; Version: 2.2
; UnixStartTime: 1767607200
; MaxNodes: 4
; MaxProcs: 64
1     0  5  3600 32 -1 -1 32 7200 2048 1 1 1 -1 1 -1 -1 -1
2   120  0    60  1 -1 -1  1  600   -1 1 2 1 -1 1 -1 -1 -1
2   120  0    20  1 -1 -1  1  600   -1 2 2 1 -1 1 -1 -1 -1
3   300 30    -1 -1 -1 -1  8 1800   -1 5 1 1 -1 1 -1 -1 -1
"""


def test_the_standard_workload_format(convert):
    result = convert(SWF, target="kwok", times=True)

    assert sizes(result.pods) == {"job-1-0": (0, 16, 32), "job-1-1": (0, 16, 32), "job-2-0": (0, 1, None)}
    assert [annotations(pod)[DELAY] for pod in result.pods] == ["3600s", "3600s", "60s"]
    assert annotations(result.pods[2])[A + "creation-time"] == "2026-01-05T10:02:00Z"
    assert result.pods[2]["metadata"]["labels"]["user"] == "2"
    assert result.summary.set_aside == {"filtered_by_status": 1, "never_started": 1}
    with pytest.raises(InputError, match="line 9: a job in the Standard Workload Format is 18 numbers"):
        convert(SWF + "4 400 0 10\n")


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [("March", "2026-04-01", "is not a time"), ("2026-04-01", "2026-04-01", "is not before")],
)
def test_an_export_needs_a_period(tmp_path, start, end, message):
    with pytest.raises(UsageError, match=message):
        pods.export_slurm(tmp_path / "out", start, end)
