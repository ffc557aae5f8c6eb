"""Small lists written in place, and their manifests read back."""

import csv
import io

import yaml

from benchmarks.generators import pods as generate

A = "alibabacloud.com/"
SHORT = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
FULL = SHORT.strip() + ",qos,pod_phase,creation_time,deletion_time,scheduled_time\n"

PODS = FULL + (
    "plain,4000,1024,0,0,,BE,Running,0,100,10\n"
    "share,2000,2048,1,250,T4,LS,Running,50,250,70\n"
    "pair,8000,4096,2,1000,V100|T4||V100,LS,Failed,100,400,100\n"
    "whole,1000,0,1,1000,,Burstable,Pending,3600,3600,\n"
)
NODES = (
    "sn,cpu_milli,memory_mib,gpu,model\n"
    "cpu-0,32000,65536,0,\nt4-0,16000,32768,2,T4\nv-0,64000,131072,8,V100\n"
)
SPOT_JOBS = (
    "job_name,organization,gpu_model,cpu_request,gpu_request,worker_num,submit_time,duration,job_type\n"
    "7,13,A10,20,0.5,1,0,60,HP\n"
    "8,57,H800,1.5,8,3,30,90,Spot\n"
)
SPOT_NODES = "gpu_model,gpu_capacity_num,cpu_num,node_name\nA10,1,128,0\nH800,8,192,1\n"
DLRM = (
    "instance_sn,role,app_name,cpu_request,cpu_limit,gpu_request,gpu_limit,rdma_request,rdma_limit,"
    "memory_request,memory_limit,disk_request,disk_limit,max_instance_per_node,"
    "creation_time,scheduled_time,deletion_time\n"
    "instance_7,HN,app_0,12,16,1,1,25,50,7.5,8.0,1171.8798828125,1200.0,1,,,\n"
    "instance_8,CN,app_1,48,48,0,0,1,1,2.0,2.0,1.0,1.0,-1,10.5,11.0,20.0\n"
    "instance_9,CN,app_2,48,48,0,0,1,1,2.0,2.0,1.0,1.0,8,30.0,31.0,\n"
)
SACCT = (
    "JobID|User|Partition|State|Submit|Start|End|Elapsed|NNodes|NCPUS|ReqMem|AllocTRES\n"
    "101|ann|gpu|COMPLETED|2026-01-05T10:00:00|2026-01-05T10:01:00|2026-01-06T12:01:00|1-02:00:00|2|32|64G|"
    "billing=32,cpu=32,gres/gpu:a100=8,gres/gpu=8,mem=64G,node=2\n"
    "101.batch|||COMPLETED|2026-01-05T10:01:00|2026-01-05T10:01:00|2026-01-06T12:01:00|1-02:00:00|1|16||"
    "cpu=16,gres/gpu=4,mem=32G,node=1\n"
    "102_3|bob|gpu|CANCELLED by 1001|2026-01-05T10:02:00|None|2026-01-05T10:09:00|00:00:00|1|4|4000Mc|\n"
    "103|bob|gpu|RUNNING|2026-01-05T10:03:00|2026-01-05T10:04:00|Unknown|00:30:00|1|4|16G|"
    "cpu=4,gres/gpu=1,mem=16G,node=1\n"
)
SINFO = "NODELIST|CPUS|MEMORY|GRES\ngpu[01-02]|64|512000|gpu:a100:4(S:0-1)\ncpu-1|32|128000|(null)\n"
HELIOS = (
    "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue\n"
    "11,uA,vcAAA,16,64,2,COMPLETED,2026-01-05 10:00:00,2026-01-05 10:01:00,2026-01-05 11:01:00,3600,60\n"
    "12,uA,vcAAA,0,4,1,FAILED,2026-01-05 10:00:00,2026-01-05 10:00:00,2026-01-05 10:00:00,0,0\n"
    "13,uB,vcAAA,1,4,1,CANCELLED,2026-01-05 10:00:00,,2026-01-05 10:05:00,0,\n"
    "14,uB,vcAAA,0,0,0,CANCELLED,2026-01-05 10:00:00,2026-01-05 10:05:00,2026-01-05 10:05:00,0,300\n"
    "15,uB,vcAAA,1,4,1,FAILED,2026-01-05 10:00:00,2026-01-05 10:05:00,2026-01-05 10:04:00,-60,300\n"
)

#: What some YAML parser would read as anything but this text, if it stood bare.
AWKWARD = [
    *(
        "2080",
        "1e3",
        "0o7",
        "0x1F",
        "1_000",
        "1:30",
        "007",
        "1.10",
        ".inf",
        "-",
        "~",
        "=",
        "<<",
        "2026-01-31",
    ),
    *("no", "Y", "n", "ON", "null", "True", "a: b", "a #b", "- a", "[a]", "{a}", "*a", "&a", "!!int 1", "%a"),
    *("it's", '"q"', "\\n", " padded ", "a\n---\nkind: Secret", "a\r\nb", "\t", "\0", "\x1b[31m", "\x85"),
    *("\u2028", "\ufeff", "é 日本 🙂", "$0", "${HOME}", "{{ 1 }}", "long " * 60),
]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def documents(path, kind=None):
    found = yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
    return [document for document in found if kind in (None, document["kind"])]


def name(document):
    return document["metadata"]["name"]


def annotations(document):
    return document["metadata"].get("annotations", {})


def resources(pod):
    return pod["spec"]["containers"][0]["resources"]


def sizes(pods):
    """Each pod's GPUs, cores and MiB, by its name."""

    def size(pod):
        count, milli = (int(annotations(pod).get(A + key, 0)) for key in ("gpu-count", "gpu-milli"))
        requests = resources(pod)["requests"]
        memory = int(requests["memory"][:-2]) if "memory" in requests else None
        return count * milli / 1000, int(requests["cpu"][:-1]) / 1000, memory

    return {name(pod): size(pod) for pod in pods}


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_family(family, folder, count):
    """`pods.csv` with `count` rows and `nodes.csv`, in one trace's layout."""
    if family == "v2026 hourly":
        folder.mkdir(parents=True, exist_ok=True)
        header = "pod_id,workload_id,server_id,state_public,gpu_spec_public,priority_class,gpu_request"
        rows = (
            f"P_{i:x},{i % 3 or ''},s{i % 2},Running,H20,HP,{[0, 0.5, 2][i % 3]},7.5\n" for i in range(count)
        )
        (folder / "pods.csv").write_text(f"{header},cpu_request_cores\n" + "".join(rows))
        (folder / "nodes.csv").write_text(
            "server_id,cluster_id,asw_id,gpu_spec_public,gpu_count,cpu_capacity_cores\n"
            "s0,1e3,,H20,8.0,192.0\ns1,1e3,77,H20,8.0,192.0\n"
        )
        return folder
    write_pods, write_nodes = {
        "v2023": (generate.write_pods, generate.write_nodes),
        "v2025": (generate.write_dlrm, generate.write_nodes),
        "v2026 spot": (generate.write_spot_jobs, generate.write_spot_nodes),
    }[family]
    write_pods(folder / "pods.csv", count)
    write_nodes(folder / "nodes.csv", 8)
    return folder


FAMILIES = ["v2023", "v2025", "v2026 spot", "v2026 hourly"]
TARGETS = ["simulator", "kwok", "kubernetes"]
