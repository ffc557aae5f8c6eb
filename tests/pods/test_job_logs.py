"""Helios, Acme, Philly and Alibaba 2020."""

import json

import pytest

from tailrace.sdk.errors import InputError
from tests.pods.lists import HELIOS, A, annotations, files, name, sizes

DELAY = "pod-complete.stage.kwok.x-k8s.io/delay"
TASKS = (
    "0a0a,worker,2.0,Terminated,100.0,900.0,600.0,29.296875,50.0,T4\n"
    "0a0a,ps,1.0,Terminated,100.0,900.0,400.0,2.0,,\n"
    "0b0b,PyTorchWorker,1.0,Running,200.0,,50.0,1.0,150.0,V100\n"
    "0c0c,worker,1.0,Waiting,,,600.0,1.0,100.0,\n"
    "0d0d,worker,1.0,Failed,5.0,6.0,,,,\n"
)


def attempt(start, end, *servers):
    detail = [{"ip": "m1", "gpus": [f"gpu{n}" for n in range(count)]} for count in servers]
    times = (time and f"2026-01-05 {time}:00" for time in (start, end))
    return dict(zip(["start_time", "end_time"], times, strict=True), detail=detail)


def philly(number, *attempts):
    job = {"status": "Pass", "vc": "aa", "jobid": f"application_1_{number}", "user": "u1"}
    return job | {"submitted_time": "2026-01-05 10:00:00", "attempts": list(attempts)}


PHILLY = [
    philly(0, attempt("10:01", "11:00", 2)),
    philly(1, attempt("10:01", "10:02", 4, 4, 4), attempt("10:03", "10:11", 8, 4)),
    philly(2),
    philly(3, attempt(None, None, 1)),
    philly(4, attempt("10:01", None, 1) | {"end_time": "None"}),
    philly(5, attempt("10:01", "10:02")),
]


def test_helios_totals_are_divided_over_the_nodes(convert):
    result = convert(HELIOS, target="kwok", accept="lost-rows")

    assert sizes(result.pods) == {
        "job-11-0": (8, 32, None),
        "job-11-1": (8, 32, None),
        "job-12-0": (0, 4, None),
    }
    assert annotations(result.pods[0])[DELAY] == "3600s"
    assert result.pods[0]["metadata"]["labels"]["vc"] == "vcAAA"
    assert result.summary.set_aside == {"never_started": 1, "on_no_node": 1, "ending_before_their_start": 1}


def test_acme_seren_times_have_an_offset(convert):
    times = "2023-03-01 00:18:22+08:00,2023-03-01 00:18:54+08:00,2023-03-01 00:20:51+08:00"
    header = (
        "job_id,user,node_num,gpu_num,cpu_num,type,state,"
        "submit_time,start_time,end_time,duration,queue,gpu_time"
    )

    result = convert(f"{header}\n5,u5,2,16,256,Other,FAILED,{times},117,32,1872.0\n", times=True, qos="Other")

    assert result.summary.details["pod_lists"][0]["layout"] == "Acme Seren pods"
    assert list(sizes(result.pods).values()) == [(8, 128, None)] * 2
    assert annotations(result.pods[0])[A + "creation-time"] == "2023-02-28T16:18:22Z"


def test_acme_kalos_memory_is_for_each_pod(convert):
    header = (
        "job_id,user,node_num,gpu_num,cpu_num,mem_per_pod_GB,shared_mem_per_pod,type,state,"
        "submit_time,start_time,end_time,fail_time,stop_time,duration,queue,gpu_time"
    )
    times = "2023-05-17 11:00:58+00:00,2023-05-17 11:01:08+00:00,2023-05-17 11:01:26+00:00"

    result = convert(f"{header}\ndlcX7,u9,2,16,240,1000,100.0,Other,FAILED,{times},,,18,10.0,288.0\n")

    assert sizes(result.pods) == dict.fromkeys(["job-dlcx7-0", "job-dlcx7-1"], (8, 120, 1024000))


def test_alibaba_2020_has_no_header_and_counts_in_percent(convert):
    result = convert(TASKS, "7399a758,T4,96,512,2\n0ada2343,CPU,96,512,0\n", accept="lost-rows,unfit-pods")

    assert sizes(result.pods) == {
        "0a0a-worker-0": (0.5, 6, 30000),
        "0a0a-worker-1": (0.5, 6, 30000),
        "0a0a-ps-0": (0, 4, 2048),
        "0b0b-pytorchworker-0": (2, 0.5, 1024),
    }
    assert annotations(result.pods[0])[A + "gpu-card-model"] == "T4"
    assert result.summary.set_aside == {"never_started": 1, "no_request": 1}
    assert "a fraction of several GPUs, which was rounded up: 1." in result.warnings
    assert [node["status"]["capacity"].get(A + "gpu-count") for node in result.nodes] == ["2", None]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: (
            "job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type\n"
            + text
        ),
        lambda text: "sep=;\r\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("\n", ",\n").replace("600.0", "6e2"),
    ],
    ids=["header", "semicolons", "tabs", "spaces", "comma at the end"],
)
def test_alibaba_2020_as_people_save_it(convert, save):
    saved, plain = (convert(text, times=True, accept="lost-rows") for text in (save(TASKS), TASKS))

    assert files(saved.folder) == files(plain.folder)


@pytest.mark.parametrize(
    "text", [json.dumps(PHILLY, indent=2), "\n".join(map(json.dumps, PHILLY))], ids=["list", "lines"]
)
def test_philly_jobs_have_the_gpus_of_their_last_attempt(convert, text):
    result = convert(text, target="kwok")

    gpus = {pod.removeprefix("application-1-"): size[0] for pod, size in sizes(result.pods).items()}
    assert gpus == {"0-0": 2, "1-0": 8, "1-1": 4, "4-0": 1}
    assert [annotations(pod).get(DELAY) for pod in result.pods] == ["3540s", "600s", "600s", None]
    assert result.summary.set_aside == {"never_started": 2, "on_no_node": 1}


def test_a_copied_philly_job_keeps_its_servers(convert):
    result = convert(json.dumps(PHILLY[1:2]), cluster="3x gpus=8 cpu=8", load=1)

    assert [size[0] for size in sizes(result.pods).values()] == [8, 4, 8, 4]
    assert name(result.pods[3]) == "application-1-1-copy-1-1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(PHILLY)[:-40], "job 6: not valid JSON, or cut short"),
        ('[{"name": "a"}]', "job 1: not a job as in Philly's cluster_job_log.*`jobid`"),
        (json.dumps([PHILLY[0] | {"submitted_time": "soon"}]), "job 1, column submitted_time: 'soon'"),
        (
            json.dumps(
                [
                    PHILLY[0],
                    philly(0, attempt("12:00", None, 1)),
                    philly("0_run_2", attempt("12:00", None, 1)),
                ]
            ),
            "job 3, column jobid: 'application-1-0-run-2' is also the name on job 2",
        ),
    ],
    ids=range(4),
)
def test_bad_json_is_explained(convert, text, message):
    with pytest.raises(InputError, match=message):
        convert(text)
