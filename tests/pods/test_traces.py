"""Each published layout, and what its columns become."""

import gzip
import subprocess
import sys

import pyarrow.csv
import pyarrow.parquet
import pytest

from benchmarks.generators.pods import write_pods
from benchmarks.pods import PEER
from tailrace import pods
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import InputError
from tests.pods.lists import (
    DLRM,
    FAMILIES,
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
    write_family,
)


def test_the_defaults_give_the_original_converters_bytes(reference_data, tmp_path):
    data = reference_data / "pods"

    pods.convert(data / "openb_*.csv", tmp_path)

    expected = {p.name.split(".")[0]: gzip.decompress(p.read_bytes()) for p in data.glob("expected/*.gz")}
    assert len(expected) == 5
    for stem, content in expected.items():
        assert (tmp_path / stem / f"{stem}.yaml").read_bytes() == content, stem
    nodes = "openb_node_list_gpu_node"
    assert (tmp_path / "openb_pod_list_default" / f"{nodes}.yaml").read_bytes() == expected[nodes]


def test_the_later_published_lists_convert(reference_data, tmp_path):
    summary = pods.convert(reference_data / "pods" / "v202*.csv", tmp_path)

    counts = {record["layout"]: record["pods"] for record in summary.details["pod_lists"]}
    assert counts == {"v2025 DLRM pods": 968, "v2026 spot pods": 112}
    assert summary.figures["nodes"] == 4278


def test_templates_give_what_pyyaml_gives_pod_by_pod(tmp_path):
    write_pods(tmp_path / "pods.csv", 300)
    subprocess.run([sys.executable, PEER, tmp_path / "pods.csv", tmp_path / "peer.yaml"], check=True)

    pods.convert(tmp_path / "pods.csv", tmp_path)

    expected = (tmp_path / "peer.yaml").read_bytes().replace(b"\n---\n", b"\n\n---\n\n")
    assert (tmp_path / "pods/pods.yaml").read_bytes() == expected


def test_v2023_pods(convert):
    plain, share, pair, whole = convert(PODS).pods

    assert plain["metadata"] == {"name": "plain", "namespace": "paib-gpu"}
    assert annotations(share) == {A + "gpu-count": "1", A + "gpu-milli": "250", A + "gpu-card-model": "T4"}
    assert annotations(pair)[A + "gpu-card-model"] == "V100|T4|V100"
    assert resources(whole) == {key: {"cpu": "1000m", "memory": "0Mi"} for key in ("requests", "limits")}


def test_v2023_nodes_offer_gpus_only_if_they_have_some(convert):
    without, t4, _ = convert(PODS, NODES).nodes

    assert without["status"]["capacity"] == {"cpu": "32000m", "memory": "65536Mi", "pods": "1001"}
    assert A + "gpu-card-model" not in without["metadata"]["labels"]
    assert t4["metadata"]["labels"][A + "gpu-card-model"] == "T4"
    assert t4["status"]["allocatable"].items() >= {A + "gpu-count": "2", A + "gpu-milli": "2000"}.items()


@pytest.mark.parametrize("cores", ["cpu", "num_cpu"])
def test_fallback_columns(convert, cores):
    first, second = convert(f"job_id,{cores},num_gpu\n7,1.001,2\n12345,0.0005,0\n").pods

    assert [name(first), name(second)] == ["job-0007", "job-12345"]
    assert [resources(pod)["requests"] for pod in (first, second)] == [{"cpu": "1001m"}, {"cpu": "1m"}]
    assert annotations(first) == {A + "gpu-count": "2", A + "gpu-milli": "1000"}


def test_dlrm_instances(convert):
    result = convert(DLRM, NODES, times=True)
    old, short, lasting = result.pods

    assert name(old) == "instance-7"
    assert old["metadata"]["labels"] == {"app": "app_0", "role": "HN"}
    assert resources(old) == {
        "requests": {"cpu": "12000m", "memory": "7680Mi", "ephemeral-storage": "1200005Mi"},
        "limits": {"cpu": "16000m", "memory": "8192Mi", "ephemeral-storage": "1228800Mi"},
    }
    assert annotations(old) == {
        A + "gpu-count": "1",
        A + "gpu-milli": "1000",
        "tailrace/max-per-node": "1",
        "tailrace/rdma-request": "25",
        "tailrace/rdma-limit": "50",
    }
    assert ["affinity" in pod["spec"] for pod in result.pods] == [True, False, False]
    assert annotations(short)[A + "creation-time"] == "1970-01-01T00:00:10.500Z"
    assert "tailrace/max-per-node" not in annotations(short)
    assert A + "deletion-time" not in annotations(lasting)
    assert result.nodes[0]["status"]["allocatable"]["ephemeral-storage"] == f"{16 << 20}Mi"
    assert "it states no disk" in result.warnings


def test_a_spot_job_is_a_gang_of_workers(convert):
    result = convert(SPOT_JOBS, SPOT_NODES, times=True, node_memory="512G")
    half, worker, *_ = result.pods

    assert list(map(name, result.pods)) == ["job-7-0", "job-8-0", "job-8-1", "job-8-2"]
    assert annotations(half)[A + "gpu-milli"] == "500"
    assert worker["metadata"]["labels"] == {
        "organization": "57",
        "job-type": "Spot",
        "scheduling.x-k8s.io/pod-group": "job-8",
    }
    assert resources(worker)["requests"] == {"cpu": "1500m"}
    assert annotations(worker)[A + "deletion-time"] == "1970-01-01T00:02:00Z"
    assert [(name(node), node["status"]["capacity"]["memory"]) for node in result.nodes] == [
        ("node-0", "524288Mi"),
        ("node-1", "524288Mi"),
    ]
    assert (result.summary.figures["gpus_requested"], result.warnings) == (24.5, "")


def test_an_hour_of_the_hourly_tables(tmp_path):
    pods.convert(write_family("v2026 hourly", tmp_path, 2), tmp_path / "out", pods.PodsOptions(pin=True))

    idle, half = documents(tmp_path / "out/pods/pods.yaml")
    server = documents(tmp_path / "out/pods/nodes.yaml")[1]
    assert idle["metadata"] == {"name": "p-0", "namespace": "paib-gpu", "labels": {"priority-class": "HP"}}
    assert (annotations(half)[A + "gpu-milli"], half["spec"]["nodeSelector"]) == ("500", {"node-ip": "s1"})
    assert server["metadata"]["labels"].items() >= {"cluster": "1e3", "switch": "77", "node-ip": "s1"}.items()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "sep=;\r\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: ("Export of Monday\n\n" + text.replace(",", "\t") + "\n\n").encode("utf-16"),
        lambda text: "\ufeff" + text.replace("cpu_", "CPU ").replace(",", ", "),
        lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
        lambda text: text.replace(",1,", ",1.0,").replace("000,", "000.0,").replace(",13,", ",13.0,"),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["semicolons", "title and UTF-16", "spaces", "index column", "floats", "gzip"],
)
def test_lists_as_people_save_them_give_the_clean_result(convert, save):
    for pod_list, node_list in ((PODS, NODES), (DLRM, None), (SPOT_JOBS, SPOT_NODES)):
        saved = convert(save(pod_list), node_list and save(node_list), times=True)

        assert files(saved.folder) == files(convert(pod_list, node_list, times=True).folder)


@pytest.mark.parametrize("text", [PODS, DLRM, SPOT_JOBS], ids=FAMILIES[:3])
def test_parquet_gives_what_csv_gives(convert, tmp_path, text):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(pyarrow.py_buffer(text.encode())), tmp_path / "list")

    result = convert((tmp_path / "list").read_bytes(), times=True)

    assert files(result.folder) == files(convert(text, times=True).folder)


def test_an_unknown_header_is_explained(convert):
    with pytest.raises(InputError, match="looks like a list of v2023 pods, but it has no column 'num_gpu'"):
        convert("name,cpu_milli\na,1\n")
    with pytest.raises(InputError, match=r"no pod list or node list .* 'x', 'y'.* column_map"):
        convert("x,y\n1,2\n")
    with pytest.raises(InputError, match="Its columns are '', 'x', 'y'"):
        convert(",x,y\n0,1,2\n")


def test_a_misspelt_optional_column_is_not_dropped_in_silence(convert):
    with pytest.raises(DoubtfulResult, match=r"the column 'memory_mb' is not read. Should it be memory_mib"):
        convert(SHORT.replace("memory_mib", "memory_mb") + "a,1,1,0,0,\n")
