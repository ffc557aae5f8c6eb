"""The tables for SQL, and the datasets that release 1.0 left."""

import json
import tarfile
from datetime import datetime
from functools import partial

import pyarrow.parquet as pq
import pytest

import tailrace
from benchmarks.harness import ROOT
from scripts.release_workspace import DAY
from tailrace.pods.table_files import find_table
from tests.pods.lists import DLRM, NODES, PODS, SACCT, SINFO, SPOT_JOBS, SPOT_NODES, A


def read_table(name, dataset):
    found = find_table(name, dataset)
    return pq.read_table([dataset / path for path in found]) if isinstance(found, list) else found


TABLES = {name: partial(read_table, name) for name in ("pods", "nodes")}


@pytest.fixture
def publish(tmp_path):
    def run(pod_list, node_list, **options):
        landing = tmp_path / "landing/pods/day"
        landing.mkdir(parents=True)
        (landing / "pods.csv").write_text(pod_list)
        (landing / "nodes.csv").write_text(node_list)
        tailrace.run("pods", "day", options=options, home=tmp_path)
        return tailrace.path("pods", "day", home=tmp_path)

    return run


def test_the_tables_know_times_that_the_manifests_leave_out(publish):
    dataset = publish(SACCT, SINFO)

    first, _, running = TABLES["pods"](dataset).to_pylist()

    assert first == {
        "list": "pods",
        "name": "job-101-0",
        "job": "job-101",
        "gpus": 4,
        "cpu_cores": 16,
        "memory_gib": 32,
        "gpu_models": "a100",
        "created": datetime(2026, 1, 5, 10),
        "scheduled": datetime(2026, 1, 5, 10, 1),
        "deleted": datetime(2026, 1, 6, 12, 1),
        "running_seconds": 26 * 3600,
        "qos": None,
        "phase": "COMPLETED",
        "labels": [("partition", "gpu"), ("scheduling.x-k8s.io/pod-group", "job-101"), ("user", "ann")],
    }
    assert (running["deleted"], running["running_seconds"]) == (None, None)
    assert TABLES["nodes"](dataset)["gpus"].to_pylist() == [4, 4, 0]


@pytest.mark.parametrize(
    ("lists", "options"),
    [
        ((PODS, NODES), {"labels": "a=b"}),
        ((DLRM, NODES), {"target": "kwok", "gpu_resource": A + "gpu-milli"}),
        ((SPOT_JOBS, SPOT_NODES), {"target": "kubernetes", "model_label": "model"}),
    ],
    ids=["simulator", "kwok", "kubernetes"],
)
def test_a_dataset_with_only_yaml_gives_the_same_rows(publish, lists, options):
    dataset = publish(*lists, times=True, **options)
    stored = {name: read(dataset) for name, read in TABLES.items()}
    manifest = json.loads((dataset / "manifest.json").read_text())
    manifest["outputs"] = [entry for entry in manifest["outputs"] if not entry["path"].endswith(".parquet")]
    (dataset / "manifest.json").write_text(json.dumps(manifest))

    pods, nodes = (TABLES[name](dataset) for name in ("pods", "nodes"))

    unwritten = ["scheduled", "qos", "phase", *(["running_seconds"] * (options.get("target") != "kwok"))]
    assert pods.drop_columns(unwritten).to_pylist() == stored["pods"].drop_columns(unwritten).to_pylist()
    assert pods["phase"].null_count == len(pods) > 0
    assert nodes.to_pylist() == stored["nodes"].to_pylist()


@pytest.mark.parametrize("stems", [["a[1]"], ["a[1]", "a1"]], ids=["one list", "several lists"])
def test_a_query_reads_every_list_once_and_in_place(tmp_path, stems):
    (tmp_path / "in").mkdir()
    for stem in stems:
        (tmp_path / f"in/{stem}.csv").write_text(PODS.replace("LS", stem))
    tailrace.run("pods", "day", input=tmp_path / "in", home=tmp_path)

    rows = tailrace.query("SELECT list FROM pods.pods", home=tmp_path)

    assert sorted(rows["list"]) == sorted(stems * 4)
    assert len(find_table("pods", tailrace.path("pods", "day", home=tmp_path))) == len(stems)
    assert tailrace.query("SELECT gpus FROM pods.nodes", home=tmp_path).empty


def test_the_tables_of_a_dataset_that_release_1_0_stored(tmp_path):
    with tarfile.open(ROOT / "tests/releases/1.0.0.tar.xz") as archive:
        archive.extractall(
            tmp_path, [member for member in archive if "published/pods" in member.name], filter="data"
        )
    [dataset] = tmp_path.rglob(f"published/pods/{DAY}")
    figures = json.loads((dataset / "manifest.json").read_text())["figures"]

    pods, nodes = (TABLES[name](dataset) for name in ("pods", "nodes"))

    assert (len(pods), len(nodes)) == (figures["pods"], figures["nodes"])
    # Its target is kubernetes, where each GPU that a pod shares is requested whole.
    assert sum(pods["gpus"].to_pylist()) == 385
    assert sum(nodes["gpus"].to_pylist()) == figures["gpus_in_nodes"]
