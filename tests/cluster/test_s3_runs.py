"""Pipelines and commands on an object store, with the catalog on PostgreSQL and no Airflow."""

import json
import shutil

import pytest

import tailrace as api
from deploy.transfer import transfer
from tailrace.sdk.registry import BUILT_IN
from tailrace.store.manifest import DamagedDataset
from tests.cluster.datasets import contents, file_contents, most_shards
from tests.cluster.lake import DAY
from tests.e2e.stack import SAMPLES


@pytest.mark.parametrize("pipeline", BUILT_IN)
def test_a_pipeline_in_several_shards_gives_what_it_gives_on_disk(lake, on_disk, pipeline):
    lake.land(pipeline)

    result = lake.run(pipeline, shards=3)

    assert str(result.path).startswith(f"s3://{lake.bucket}/published/{pipeline}/")
    assert most_shards(result.path) > 1
    assert contents(result.path) == on_disk(pipeline)
    assert lake.keys("work") == set()
    assert [path.name for path in lake.home.iterdir()] == ["tailrace.yaml"]


def test_a_current_dataset_is_not_read_or_made_again(lake, s3):
    lake.land("pods")
    first = lake.run("pods")

    with s3.recording() as requests:
        again = lake.run("pods")
        states = lake.states()

    assert (again.recomputed, again.path) == (False, first.path)
    assert states == {("pods", DAY): "published"}
    assert not [request for request in requests if request.matches("GET", r"\.csv$")]


def test_status_tells_the_states_apart(lake, tailrace):
    for day in ("2026-03-01", "2026-03-02", "2026-03-03", "2026-03-04"):
        lake.land("pods", day)
    lake.run("pods", "2026-03-01")
    lake.run("pods", "2026-03-02")
    lake.land("pods", "2026-03-02", "day-2")
    (lake.workspace.landing / "pods/2026-03-03/training.csv").write_text("no,such\nlayout,here\n")
    refusal = tailrace("run", "pods", "--partition", "2026-03-03", "--home", lake.home, status=2).stderr

    rows = map(json.loads, tailrace("status", "--json", "--home", lake.home).stdout.splitlines())

    assert f"s3://{lake.bucket}/landing/pods/2026-03-03/training.csv" in refusal
    assert [row["state"] for row in rows] == ["published", "stale", "failed", "missing"]


def test_path_and_verify(lake, tailrace):
    lake.land("pods")
    folder = lake.run("pods").path

    assert tailrace("path", "pods", DAY, "--home", lake.home).stdout == f"{folder}\n"
    assert "match the manifest" in tailrace("verify", f"s3://{lake.bucket}/published/pods/{DAY}").stdout

    damaged = folder / "training" / "training.yaml"
    damaged.write_bytes(damaged.read_bytes().swapcase())
    (folder / "nodes" / "nodes.yaml").unlink()
    with pytest.raises(DamagedDataset) as error:
        api.verify(str(folder))
    assert error.value.problems == [
        "nodes/nodes.yaml: missing",
        "training/training.yaml: the checksum differs",
    ]


def test_one_object_can_be_the_input(lake):
    source = lake.land("pods") / "nodes.csv"
    (source.parent / "nodes.csv.old").write_text("a neighbour with the same prefix")

    result = api.run("pods", input=str(source), home=lake.home)

    assert [(entry["name"], entry["path"]) for entry in result.manifest["inputs"]] == [
        ("nodes.csv", str(source))
    ]


@pytest.mark.parametrize("name", ['it\'s a "név" + 100%', "a::b#c&d=e", "what[1]*?"])
def test_awkward_names_are_only_names(lake, name):
    partition = name.translate(str.maketrans("[]*?", "()--"))
    folder = lake.workspace.landing / "pods" / partition
    transfer(SAMPLES / "pods/day-1/nodes.csv", folder / name)

    result = lake.run("pods", partition)

    assert [entry["name"] for entry in result.manifest["inputs"]] == [f"{name}/nodes.csv"]
    assert lake.states() == {("pods", partition): "published"}
    assert api.verify(str(lake.current("pods", partition)))
    assert lake.keys("work") == set()


def test_folder_markers_are_not_data(lake, on_disk):
    """Consoles and some upload tools write an empty object for each folder."""
    lake.land("pods")
    for key in ("landing/", "landing/pods/", f"landing/pods/{DAY}/", "landing/pods/2026-03-02/"):
        lake.root.fs.call_s3("put_object", Bucket=lake.bucket, Key=key, Body=b"")

    assert contents(lake.run("pods").path) == on_disk("pods")
    assert lake.states() == {("pods", DAY): "published"}


@pytest.mark.parametrize("remote", ["landing", "work", "published"])
def test_each_location_can_be_remote_alone(lake, on_disk, remote):
    (lake.home / "tailrace.yaml").write_text(f"{remote}: s3://{lake.bucket}/{remote}\n")
    if remote == "landing":
        lake.land("pods")
    else:
        shutil.copytree(SAMPLES / "pods/day-1", lake.home / "landing/pods" / DAY)

    assert contents(lake.run("pods", shards=2).path) == on_disk("pods")


@pytest.mark.parametrize(
    ("pipeline", "command"),
    [
        ("genomics", "genomics sort {source}/p01-normal_S1_L001.bam -o {target}/sorted.bam --write-index"),
        ("pods", "pods convert {source} -o {target}"),
        ("traces", "traces preprocess -i {source} -o {target}"),
        ("words", "words profile {source}/*.parquet -o {target}"),
    ],
)
def test_a_direct_command_takes_urls(lake, tailrace, tmp_path, pipeline, command):
    local, remote = (SAMPLES / pipeline / "day-1", tmp_path / "out"), (lake.land(pipeline), lake.root / "out")

    for (source, target), report in ((local, []), (remote, ["--report", remote[1] / "report.html"])):
        words = [word.format(source=source, target=target) for word in command.split()]
        tailrace(*words, *report)

    names_its_inputs = {"sources.json": None}  # A words profile records where its files lie.
    assert file_contents(remote[1]) | names_its_inputs == file_contents(local[1]) | names_its_inputs
    assert (remote[1] / "report.html").read_text().rstrip().endswith("</html>")


def test_published_datasets_are_queried_in_place(lake, tailrace, tmp_path):
    for pipeline, command, inside in (("traces", "dump", "processed/val"), ("words", "top", "")):
        lake.land(pipeline)
        folder = lake.run(pipeline).path
        transfer(folder, tmp_path / pipeline)

        answer = tailrace(pipeline, command, folder / inside).stdout

        assert answer
        assert answer == tailrace(pipeline, command, tmp_path / pipeline / inside).stdout
