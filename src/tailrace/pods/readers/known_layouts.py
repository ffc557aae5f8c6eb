"""The layouts that need no column map: the public GPU traces, and Slurm's output."""

from __future__ import annotations

from dataclasses import replace

from tailrace.pods.readers.layouts import Layout

SLURM = "Slurm"


def _v2023_pods(name: str, cpu: str) -> Layout:
    return Layout(
        "v2023",
        "pods",
        columns={
            "name": name,
            "cpu": cpu,
            "memory": "memory_mib",
            "gpus": "num_gpu",
            "gpu_milli": "gpu_milli",
            "gpu_models": "gpu_spec",
            "qos": "qos",
            "phase": "pod_phase",
            "created": "creation_time",
            "scheduled": "scheduled_time",
            "deleted": "deletion_time",
            "node_ip": "ip",
            "gpu_index": "gpu_index",
        },
        required=[name, cpu, "num_gpu"],
        units={"cpu": "millicores" if cpu == "cpu_milli" else "cores"},
        name_prefix="job-" if name == "job_id" else "",
        name_digits=4 if name == "job_id" else None,
        numeric=["gpu_index"],
    )


_ALIBABA_SINCE_2023 = (
    *(_v2023_pods(name, cpu) for name in ("name", "job_id") for cpu in ("cpu_milli", "cpu", "num_cpu")),
    Layout(
        "v2023",
        "nodes",
        columns={
            "name": "sn",
            "cpu": "cpu_milli",
            "memory": "memory_mib",
            "gpus": "gpu",
            "gpu_model": "model",
            "node_ip": "ip",
        },
        required=["sn", "cpu_milli", "memory_mib", "gpu", "model"],
        units={"cpu": "millicores"},
    ),
    Layout(
        "v2025 DLRM",
        "pods",
        columns={
            "name": "instance_sn",
            "cpu": "cpu_request",
            "cpu_limit": "cpu_limit",
            "memory": "memory_request",
            "memory_limit": "memory_limit",
            "disk": "disk_request",
            "disk_limit": "disk_limit",
            "gpus": "gpu_request",
            "gpu_limit": "gpu_limit",
            "max_per_node": "max_instance_per_node",
            "created": "creation_time",
            "scheduled": "scheduled_time",
            "deleted": "deletion_time",
        },
        required=["instance_sn", "app_name", "cpu_request", "gpu_request", "memory_request"],
        units={"memory": "GiB", "disk": "GiB"},
        labels={"app": "app_name", "role": "role"},
        annotations={"tailrace/rdma-request": "rdma_request", "tailrace/rdma-limit": "rdma_limit"},
        tidy_names=True,
        numeric=["rdma_request", "rdma_limit"],
    ),
    Layout(
        "v2026 spot",
        "pods",
        columns={
            "name": "job_name",
            "cpu": "cpu_request",
            "gpus": "gpu_request",
            "gpu_models": "gpu_model",
            "workers": "worker_num",
            "qos": "job_type",
            "created": "submit_time",
            "duration": "duration",
        },
        required=["job_name", "cpu_request", "gpu_request", "gpu_model", "worker_num"],
        labels={"organization": "organization", "job-type": "job_type"},
        name_prefix="job-",
        name_digits=1,
        numeric=["organization"],
    ),
    Layout(
        "v2026 spot",
        "nodes",
        columns={"name": "node_name", "cpu": "cpu_num", "gpus": "gpu_capacity_num", "gpu_model": "gpu_model"},
        required=["node_name", "cpu_num", "gpu_capacity_num", "gpu_model"],
        name_prefix="node-",
        name_digits=1,
    ),
    Layout(
        "v2026 hourly",
        "pods",
        columns={
            "name": "pod_id",
            "cpu": "cpu_request_cores",
            "gpus": "gpu_request",
            "gpu_models": "gpu_spec_public",
            "qos": "priority_class",
            "phase": "state_public",
            "node_ip": "server_id",
        },
        required=["pod_id", "cpu_request_cores", "gpu_request"],
        labels={"workload": "workload_id", "priority-class": "priority_class"},
        tidy_names=True,
    ),
    Layout(
        "v2026 hourly",
        "nodes",
        columns={
            "name": "server_id",
            "cpu": "cpu_capacity_cores",
            "gpus": "gpu_count",
            "gpu_model": "gpu_spec_public",
            "node_ip": "server_id",
        },
        required=["server_id", "cpu_capacity_cores", "gpu_count", "gpu_spec_public"],
        labels={"cluster": "cluster_id", "switch": "asw_id"},
        tidy_names=True,
    ),
)

_HELIOS = Layout(
    "Helios",
    "pods",
    columns={
        "name": "job_id",
        "cpu": "cpu_num",
        "gpus": "gpu_num",
        "workers": "node_num",
        "phase": "state",
        "created": "submit_time",
        "scheduled": "start_time",
        "deleted": "end_time",
    },
    required=["job_id", "gpu_num", "cpu_num", "node_num", "vc"],
    units={"time": "dates", "memory": "GiB"},
    totals=["cpu", "gpus"],
    workers_are_nodes=True,
    labels={"user": "user", "vc": "vc"},
    name_prefix="job-",
    tidy_names=True,
    numeric=["job_id"],
    is_log=True,
    needs={"scheduled": "never_started"},
)
_SEREN = replace(
    _HELIOS,
    family="Acme Seren",
    columns={**_HELIOS.columns, "qos": "type"},
    required=_HELIOS.required[:-1],
    labels={"user": "user", "job-type": "type"},
)
_KALOS = replace(
    _SEREN,
    family="Acme Kalos",
    columns={**_SEREN.columns, "memory": "mem_per_pod_GB"},
    required=[*_SEREN.required, "mem_per_pod_GB"],
)

#: The columns are those that `philly.py` makes of each job.
PHILLY = replace(
    _HELIOS,
    family="Philly",
    columns={
        "name": "jobid",
        "gpus": "gpus",
        "workers": "servers",
        "gpus_by_worker": "gpus_by_server",
        "phase": "status",
        "created": "submitted_time",
        "scheduled": "start_time",
        "deleted": "end_time",
    },
    required=[],
    totals=["gpus"],
    name_prefix="",
)

_TASK_COLUMNS = "job_name task_name inst_num status start_time end_time plan_cpu plan_mem plan_gpu gpu_type"
_MACHINE_COLUMNS = "machine gpu_type cap_cpu cap_mem cap_gpu"
_NUMBER = r"(?i:[-+\d.,e]*|nan)"
_ALIBABA_2020 = (
    Layout(
        "v2020",
        "pods",
        columns={
            "name": "job_name",
            "cpu": "plan_cpu",
            "memory": "plan_mem",
            "gpus": "plan_gpu",
            "gpu_models": "gpu_type",
            "workers": "inst_num",
            "phase": "status",
            "created": "start_time",
            "deleted": "end_time",
        },
        required=["job_name", "task_name", "inst_num", "plan_cpu", "plan_mem", "plan_gpu"],
        units={"cpu": "percent", "gpus": "percent", "memory": "GiB"},
        labels={"job": "job_name", "task": "task_name"},
        defaults={"gpus": "0"},
        name_suffixes=["task_name"],
        tidy_names=True,
        header=_TASK_COLUMNS.split(),
        typical_row=[".+", ".+", _NUMBER, "[A-Za-z]+", *[_NUMBER] * 5, ".*"],
        is_log=True,
        needs={"created": "never_started", **dict.fromkeys(["workers", "cpu", "memory"], "no_request")},
    ),
    Layout(
        "v2020",
        "nodes",
        columns={
            "name": "machine",
            "cpu": "cap_cpu",
            "memory": "cap_mem",
            "gpus": "cap_gpu",
            "gpu_model": "gpu_type",
        },
        required=_MACHINE_COLUMNS.split(),
        units={"memory": "GiB"},
        tidy_names=True,
        header=_MACHINE_COLUMNS.split(),
        typical_row=["[0-9a-f]+", "CPU|MISC|T4|P100|V100|V100M32", *[_NUMBER] * 3],
    ),
)

# `slurm/jobs.py` reads the fields that are named for their columns.
SACCT_AMOUNTS = ("AllocTRES", "ReqTRES", "AllocCPUS", "NCPUS", "ReqCPUS")
_SACCT_OTHERS = (
    "AllocNodes NNodes ReqNodes ReqMem AllocGRES ReqGRES NodeList "
    "Elapsed ElapsedRaw Suspended Timelimit TimelimitRaw"
)
SACCT = tuple(
    Layout(
        SLURM,
        "pods",
        columns={
            "name": name,
            "qos": "QOS",
            "phase": "State",
            "created": "Submit",
            "scheduled": "Start",
            "deleted": "End",
            **{column: column for column in (*SACCT_AMOUNTS, *_SACCT_OTHERS.split())},
        },
        required=[name, amount],
        units={"time": "dates"},
        totals=["cpu", "memory", "gpus"],
        workers_are_nodes=True,
        labels={"user": "User", "account": "Account", "partition": "Partition", "cluster": "Cluster"},
        name_prefix="job-",
        tidy_names=True,
        is_log=True,
    )
    for name in ("JobID", "JobIDRaw")
    for amount in SACCT_AMOUNTS
)

#: The columns are those that `slurm/nodes.py` makes of each node.
SLURM_NODES = Layout(
    SLURM,
    "nodes",
    columns={"name": "node", "cpu": "CPUs", "memory": "memory", "gpus": "GPUs", "gpu_model": "GPU type"}
    | {"gpu_types": "GPU counts"},
    required=[],
    labels={"cluster": "cluster"},
    tidy_names=True,
    is_log=True,
)
DESCRIBED_NODES = replace(SLURM_NODES, family="described", is_log=False)

#: The columns are those that `swf.py` makes of each job.
SWF = Layout(
    "SWF",
    "pods",
    columns={
        "name": "job",
        "cpu": "processors",
        "memory": "memory",
        "workers": "nodes",
        "phase": "status",
        "created": "submit time",
        "scheduled": "start time",
        "deleted": "end time",
        "time_limit": "requested time",
    },
    required=[],
    totals=["cpu", "memory"],
    labels={name: name for name in ("user", "group", "queue", "partition")},
    name_prefix="job-",
    name_digits=1,
    is_log=True,
    skip={"status": ["partial"]},
    needs={"scheduled": "never_started", "cpu": "no_request"},
)

#: The layouts that a header tells apart. Where several fit, the first is taken.
KNOWN = (*_ALIBABA_SINCE_2023, *_ALIBABA_2020, _KALOS, _HELIOS, _SEREN, *SACCT)
