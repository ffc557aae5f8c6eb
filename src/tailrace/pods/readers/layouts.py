"""Which column of a list holds what: the published traces' layouts, and telling them by a header."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from tailrace.sdk import InputError
from tailrace.sdk.contract import shown

if TYPE_CHECKING:
    from tailrace.sdk.tables import TableFile

Kind = Literal["pods", "nodes"]

MAPPED = "mapped"
DEFAULT_UNITS = {"cpu": "cores", "memory": "MiB", "disk": "MiB", "time": "seconds"}


@dataclass(frozen=True)
class Layout:
    """`columns`, `labels` and `annotations` map a field or a key to the column that holds it."""

    family: str
    kind: Kind
    columns: Mapping[str, str]
    #: The columns that a header must have to be of this layout.
    required: Sequence[str]
    units: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    #: For some fields, the text that stands in for an empty cell.
    defaults: Mapping[str, str] = field(default_factory=dict)
    name_prefix: str = ""
    #: If set, names are whole numbers, padded with zeros to this width.
    name_digits: int | None = None
    #: Whether names are put in lower case, with `-` for what a name may not hold.
    tidy_names: bool = False
    #: Text columns that hold numbers, where `13.0` means `13`.
    numeric: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.family} {self.kind}"

    def unit(self, quantity: str) -> str:
        return self.units.get(quantity, DEFAULT_UNITS[quantity])

    def column_names(self) -> list[str]:
        return list(
            dict.fromkeys([*self.columns.values(), *self.labels.values(), *self.annotations.values()])
        )

    def within(self, table: TableFile) -> Layout:
        """This layout, without the columns that the table lacks."""

        def present(columns: Mapping[str, str]) -> dict[str, str]:
            return {key: column for key, column in columns.items() if table.has(column)}

        return replace(
            self,
            columns=present(self.columns),
            labels=present(self.labels),
            annotations=present(self.annotations),
        )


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


PUBLISHED = (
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


def recognise(table: TableFile, layouts: Sequence[Layout]) -> Layout:
    """The first layout whose required columns the table has."""

    def share_found(layout: Layout) -> float:
        return sum(map(table.has, layout.required)) / len(layout.required)

    closest = max(layouts, key=share_found)
    if share_found(closest) == 1:
        return closest
    missing = ", ".join(shown(column) for column in closest.required if not table.has(column))
    if closest.family == MAPPED:
        raise InputError(table.path, f"no column {missing}, which the column map names.", "header")
    if share_found(closest) >= 0.5:
        cause = f"this looks like a list of {closest.title}, but it has no column {missing}"
    else:
        found = ", ".join(shown(column, 40) for column in table.columns[:12])
        cause = f"this is no pod list or node list that Tailrace knows. Its columns are {found}"
    raise InputError(table.path, f"{cause}. For other column names, set the column_map option.", "header")
