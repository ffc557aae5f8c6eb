"""The command, the workspace, shards, remote storage and limits."""

import json
import resource
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks import harness
from benchmarks.generators.pods import (
    write_nodes,
    write_pods,
    write_sacct,
    write_sample,
    write_sinfo,
    write_slurm_sample,
)
from tailrace import pods
from tailrace.pods.pipeline import PIPELINE
from tailrace.pods.workload import workers
from tailrace.sdk.contract import Stage
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.errors import InputError, UsageError
from tailrace.sdk.storage.atomic import remove_tree, write_bytes
from tailrace.sdk.storage.locations import find_files, list_files, locate
from tailrace.sdk.testing import check_pipeline
from tests.pods.lists import NODES, PODS, SHORT, SPOT_JOBS, documents, files, write_family


def test_the_command_takes_odd_paths_and_prints_its_folders(tailrace, tmp_path):
    stem, out = 'it\'s "my" liste: é #1', tmp_path / "out 日本"
    (tmp_path / f"{stem}.csv").write_text(PODS)
    (tmp_path / "nodes.txt").write_text(NODES)
    lists = [tmp_path / f"{stem}.csv", tmp_path / "nodes.txt"]

    result = tailrace("pods", "convert", *lists, "-o", out, "--qos", "LS,BE", "--labels", "a=b")

    assert result.stdout.splitlines() == [str(out / stem), str(out / "nodes")]
    assert result.stderr == "7 rows in, 6 out; set aside: 1 other QoS\n"
    assert documents(out / stem / f"{stem}.yaml")[0]["metadata"]["labels"] == {"a": "b"}
    assert documents(out / f"{stem}.simon.yaml")[0]["spec"]["cluster"]["customConfig"] == stem


def test_a_folder_with_no_list_and_a_file_as_output_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text(PODS)

    with pytest.raises(InputError, match="no input found"):
        pods.convert(tmp_path, tmp_path / "out")
    with pytest.raises(UsageError, match="must be a folder"):
        pods.convert(tmp_path / "notes.txt", tmp_path / "notes.txt")


def test_declaring_the_pipeline_imports_nothing_heavy():
    code = (
        "import sys, tailrace.pods.cli; print(*{'numpy', 'pandas', 'pyarrow', 'altair'} & set(sys.modules))"
    )

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"\n"


def test_the_samples_are_what_the_generator_writes(samples, tmp_path):
    for day in (1, 2, 3):
        write_sample(tmp_path / f"day-{day}", day)
    write_slurm_sample(tmp_path / "slurm")

    assert files(tmp_path) == files(samples / "pods")


@pytest.mark.slow
def test_a_workspace_run_records_the_shaping_and_reads_side_inputs(tailrace, tmp_path):
    landing = tmp_path / "landing/pods/2026-01-31"
    landing.mkdir(parents=True)
    (landing / "pods.csv").write_text("job,cores,cards\n" + "".join(f"j{n},1,1\n" for n in range(9)))
    (landing / "nodes.csv").write_text(NODES)
    (landing / "map.yaml").write_text("pods:\n  columns: {name: job, cpu: cores, gpus: cards}\n")
    (landing / "options.yaml").write_text("column_map: map.yaml\nnodes: nodes.csv\nload: 0.5\nseed: 7\n")

    tailrace("run", "pods", "--partition", "2026-01-31", "--home", tmp_path)

    dataset = locate(tailrace("path", "pods", "2026-01-31", "--home", tmp_path).stdout.strip())
    manifest = json.loads((dataset / "manifest.json").read_text())
    assert (manifest["options"]["load"], manifest["options"]["seed"]) == (0.5, 7)
    assert len(documents(dataset / "pods/pods.yaml")) == 5
    assert "GPUs per pod" in (dataset / "report.html").read_text()


@pytest.mark.parametrize(("family", "target"), [("v2023", "simulator"), ("v2026 spot", "kwok")])
def test_shards_threads_batches_and_reruns_do_not_change_the_result(tmp_path, monkeypatch, family, target):
    lists = write_family(family, tmp_path / "in", 40)
    options = {"target": target, "times": True, "load": 1.5}
    whole = pods.convert(lists, tmp_path / "whole", pods.PodsOptions(threads=1, **options))
    monkeypatch.setattr(workers, "BATCH_PODS", 16)
    ran = []

    def twice(stage):
        def run(job, shard):
            ran.append(stage.name)
            stage.run(job, shard)
            return stage.run(job, shard)

        return Stage(stage.name, stage.plan, run)

    split = pods.PodsOptions(threads=3, shards=3, memory="4K", **options)
    with direct_job(split, find_files([lists]), tmp_path / "split") as job:
        summary = run_stages(replace(PIPELINE, stages=list(map(twice, PIPELINE.stages))), job)
        assert job.meter.done == job.meter.total > 0

    assert ran == ["check"] * 2 + ["write"] * 3
    assert (files(tmp_path / "split"), summary) == (files(tmp_path / "whole"), whole)


def test_the_sdks_own_check_of_shards_and_resumes(tmp_path):
    write_sacct(tmp_path / "sacct.txt", 60)
    write_sinfo(tmp_path / "sinfo.txt", 4)

    check_pipeline(PIPELINE, tmp_path, {"target": "kwok", "times": True, "gang": "volcano"}, shards=(1, 3))


def test_the_command_converts_without_pandas(samples, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tailrace",
        "pods",
        "convert",
        samples / "pods/slurm",
    ]

    imports = subprocess.run([*command, "-o", tmp_path], capture_output=True, check=True, text=True).stderr

    assert "pyarrow.compute" in imports
    assert "pandas.core" not in imports


def test_input_work_and_output_may_all_be_urls(convert, tmp_path):
    root = locate(f"memory://{tmp_path.name}")
    write_bytes(root / "in/pods.csv", PODS.encode())
    write_bytes(root / "in/nodes.csv", NODES.encode())

    with direct_job(pods.PodsOptions(shards=3), find_files([root / "in"]), root / "staged") as job:
        run_stages(PIPELINE, replace(job, work=root / "work"))
    pods.convert(str(root / "in"), str(root / "direct"))

    for folder in ("staged", "direct"):
        written = {file.name: file.path.read_bytes() for file in list_files(root / folder)}
        assert written == files(convert(PODS, NODES).folder)
    remove_tree(root)


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(
    ("pod_list", "flags"),
    [
        (SPOT_JOBS + "".join(f"{n},1,A10,1,1,100000,0,1,HP\n" for n in range(10, 9000)), []),
        (SHORT + "a,1,1,1,1,\nb,1,1,0,0,\nc,1,1,0,0,\n", ["--load", "1000"]),
    ],
    ids=["workers", "load"],
)
def test_too_many_pods_are_refused_before_they_are_made(tailrace, tmp_path, pod_list, flags):
    (tmp_path / "pods.csv").write_text(pod_list)
    (tmp_path / "nodes.csv").write_text(NODES)

    result = tailrace("pods", "convert", tmp_path, "-o", tmp_path / "out", *flags, status=2, preexec_fn=_cap)

    assert "pods; the limit for one list is 20,000,000." in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_million_pods_convert_in_under_a_gibibyte(tmp_path):
    write_pods(tmp_path / "some", 10_000)
    write_nodes(tmp_path / "nodes.csv", 1000)
    header, rows = (tmp_path / "some").read_text().split("\n", 1)
    (tmp_path / "some").unlink()
    (tmp_path / "pods.csv").write_text(
        f"{header}\n" + "".join(rows.replace("pod-", f"p{n}-") for n in range(100))
    )

    run = harness.measure("convert", [*harness.TAILRACE, "pods", "convert", tmp_path, "-o", tmp_path / "out"])

    with (tmp_path / "out/pods/pods.yaml").open("rb") as written:
        written.seek(-1000, 2)
        assert b"name: p99-9999\n" in written.read()
    remove_tree(tmp_path / "out")
    assert run.peak_mib < 1024
