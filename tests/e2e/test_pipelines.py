"""The four pipeline DAGs on the real scheduler, judged by the files that they publish."""

import csv
import gzip
import shutil

import pyarrow.parquet as pq
import pysam
import pytest

import tailrace as library
from tests.conftest import REFERENCE_DATA
from tests.e2e.stack import SAMPLES, wait_until

PIPELINES = ("traces", "pods", "words", "genomics")
REAL_INPUTS = {
    "traces": ["sample/train.csv", "sample/val.csv", "sample/test.csv", "sample/id_manager"],
    "pods": ["openb_pod_list_default.csv", "openb_node_list_gpu_node.csv"],
    "words": ["sample1.parquet"],
    "genomics": ["ex1/ex1.bam"],
}


def gather_real_input(pipeline, folder):
    folder.mkdir()
    for name in REAL_INPUTS[pipeline]:
        source = REFERENCE_DATA / pipeline / name
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / source.name)
    return folder


@pytest.fixture(scope="module")
def runs(airflow, tmp_path_factory):
    """Each DAG on its sample in several shards, and on the real input if that is here. All run at once."""
    started = {}
    for pipeline in PIPELINES:
        airflow.land(pipeline, "sample")
        started[pipeline, "sample"] = airflow.trigger(
            f"tailrace_{pipeline}", {"partition": "sample", "shards": 2}
        )
        if REFERENCE_DATA.is_dir():
            airflow.land(
                pipeline, "real", gather_real_input(pipeline, tmp_path_factory.mktemp("real") / "in")
            )
            conf = {"partition": "real"} | ({"tokenizer": "kit"} if pipeline == "words" else {})
            started[pipeline, "real"] = airflow.trigger(f"tailrace_{pipeline}", conf)
    return started


def real_dataset(airflow, runs, pipeline):
    runs[pipeline, "real"].wait()
    assert library.verify(airflow.published(pipeline, "real"))
    return airflow.published(pipeline, "real")


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_mapped_shards_publish_what_one_process_does(airflow, runs, tmp_path, pipeline):
    run = runs[pipeline, "sample"].wait()
    if pipeline == "traces":  # Its numbers for names depend on the days that the workspace saw before.
        shutil.copytree(airflow.home / "state" / "traces", tmp_path / "state" / "traces")
    alone = library.run(pipeline, "sample", input=SAMPLES / pipeline / "day-1", home=tmp_path).manifest

    def files(manifest):
        return {
            entry["path"]: entry["sha256"] for entry in manifest["outputs"] if entry["path"] != "report.html"
        }

    manifest = airflow.manifest(pipeline, "sample")
    assert any(name.endswith("[1]") for name in run.states())
    assert (files(manifest), manifest["figures"]) == (files(alone), alone["figures"])
    assert library.verify(airflow.published(pipeline, "sample"))
    assert run.xcom(f"{pipeline}.publish")["version"] == manifest["version"]


def test_traces_equal_tracevaes(airflow, runs, reference_data, tailrace):
    dataset = real_dataset(airflow, runs, "traces")
    expected = sorted((reference_data / "traces" / "sample" / "expected").glob("*.jsonl"))

    dumps = [tailrace("traces", "dump", dataset / "processed" / file.stem).stdout for file in expected]

    assert len(expected) == 5 and dumps == [file.read_text() for file in expected]


def test_pods_equal_the_original_scripts(airflow, runs, reference_data):
    dataset = real_dataset(airflow, runs, "pods")

    for stem in ("openb_pod_list_default", "openb_node_list_gpu_node"):
        expected = gzip.decompress((reference_data / "pods" / "expected" / f"{stem}.yaml.gz").read_bytes())
        assert (dataset / stem / f"{stem}.yaml").read_bytes() == expected


def test_words_equal_the_kits(airflow, runs, reference_data):
    table = pq.read_table(real_dataset(airflow, runs, "words") / "words.parquet").to_pydict()

    with (reference_data / "words" / "expected" / "sample1.csv").open(newline="") as file:
        expected = {word: int(count) for word, count in csv.reader(file)}
    assert dict(zip(table["word"], table["count"], strict=True)) == expected


def test_reads_are_in_samtools_order(airflow, runs, reference_data, tmp_path):
    dataset = real_dataset(airflow, runs, "genomics")
    pysam.sort("-o", str(tmp_path / "sorted.bam"), str(reference_data / "genomics" / "ex1" / "ex1.bam"))

    def records(path):
        with pysam.AlignmentFile(path) as bam:
            return [(r.query_name, r.flag & ~0x400, r.reference_id, r.pos, r.query_sequence) for r in bam]

    assert records(dataset / "ex1.bam") == records(tmp_path / "sorted.bam")


def test_a_new_dataset_is_announced_once_and_a_rerun_recomputes_nothing(airflow, runs):
    first = runs["traces", "sample"].wait().xcom("traces.publish")

    rerun = airflow.trigger("tailrace_traces", {"partition": "sample"}).wait()

    assert rerun.xcom("traces.publish") == first | {"recomputed": False, "action": None}
    assert {name for name, state in rerun.states().items() if state == "success"} == {
        "traces.prepare",
        "traces.publish",
    }

    def events():
        extras = (event["extra"] for event in airflow.api.list("assets/events", "asset_events"))
        return [extra for extra in extras if (extra["pipeline"], extra["partition"]) == ("traces", "sample")]

    assert wait_until(events) == [first]
    assert wait_until(lambda: list(airflow.api.runs("own_consumer", state="success")))
