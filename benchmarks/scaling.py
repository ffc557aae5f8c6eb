"""How one large partition uses threads, shards and Celery workers, from its runs' own records.

The usual size is a million spans in one file, 81,520 pods, 1 GB of text, and 1.2 million reads of one sample.
The GIL is sampled if py-spy is on PATH. The cluster is that of `make test-cluster`, and needs its programs.
"""

import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
from pyarrow import csv

import tailrace
from benchmarks import genomics, harness, pods, words
from benchmarks.generators.pods import write_nodes, write_pods
from benchmarks.generators.traces import make_spans
from deploy.transfer import transfer
from tailrace.sdk.storage.atomic import local_output
from tailrace.sdk.storage.locations import list_files
from tailrace.store.run_records import RunRecord
from tests.cluster import servers
from tests.cluster.cluster import Cluster
from tests.cluster.compose import Compose
from tests.cluster.datasets import contents

USUAL_SPANS, COPIES_OF_READS = 1_000_000, 0.2
SHARDS, SAMPLES_A_SECOND = 8, 50


def prepare(folder: Path, scale: float) -> None:
    if not (file := folder / "traces" / "spans.csv").exists():
        with local_output(file) as path, path.open("wb") as out:
            for seed in range(math.ceil(scale)):
                frame = make_spans(round(USUAL_SPANS * min(scale, 1)), seed)
                table = pa.Table.from_pandas(frame.astype({"startTime": "M8[s]"}), preserve_index=False)
                csv.write_csv(table, out, csv.WriteOptions(include_header=not seed))
    for name, lists in (("many-lists", math.ceil(scale)), ("one-list", 1)):
        if not (nodes := folder / name / "nodes.csv").exists():
            nodes.parent.mkdir(exist_ok=True)
            for seed in range(lists):
                write_pods(nodes.with_name(f"pods-{seed}.csv"), round(pods.USUAL_PODS * scale / lists), seed)
            write_nodes(nodes, pods.NODES)
    words.prepare_corpus(harness.folder_of("words", folder, scale), scale)
    if not (file := folder / "genomics" / "sample.bam").exists():
        genomics.prepare(usual := harness.folder_of("genomics", folder, 1), 1)
        with local_output(file) as path:
            copies = [usual / "binned.bam"] * math.ceil(scale * COPIES_OF_READS)
            subprocess.run(["samtools", "cat", "-o", path, *copies], check=True)


def serial_share(record: RunRecord) -> float:
    """Of all that is no shard, and of a stage's longest shard if it takes over twice the others' mean."""
    shared = 0.0
    for stage in record.stages:
        *others, longest = sorted(shard.updated - shard.started for shard in stage.shards) or [0]
        shared += sum(others) + (longest if longest * len(others) < 2 * sum(others) else 0)
    return 1 - shared / _seconds(record)


def _seconds(record: RunRecord) -> float:
    return record.ended - record.started


def projected(record: RunRecord, workers: int) -> float:
    """The speed-up over one worker, by Amdahl's law."""
    share = serial_share(record)
    return 1 / (share + (1 - share) / workers)


def describe(record: RunRecord) -> str:
    stages = ", ".join(
        f"{stage.name} {sum(s.updated - s.started for s in stage.shards):.1f} s in {len(stage.shards)}"
        for stage in record.stages
        if stage.shards
    )
    return f"{serial_share(record):.1%} of {_seconds(record):.1f} s is serial. Shards: {stages}."


def compare_threads(pipeline: str, source: Path) -> None:
    with tempfile.TemporaryDirectory(dir=source.parent) as temporary:
        two, one, stacks = (Path(temporary, name) for name in ("2", "1", "gil.txt"))
        spy = [
            "py-spy",
            "record",
            "--gil",
            "--nonblocking",
            "-r",
            SAMPLES_A_SECOND,
            "-f",
            "raw",
            "-o",
            stacks,
        ]
        run = [*harness.TAILRACE, "run", pipeline, "--partition", "large", "--input", source]
        run += ["--set", "accept=all", "--set", f"shards={SHARDS}", "--set"]
        watched = [*spy, "--", *run] if shutil.which("py-spy") else run
        rows = [
            harness.measure("Two threads", [*run, "threads=2", "--home", two]),
            harness.measure("One thread", [*watched, "threads=1", "--home", one]),
        ]
        results = (contents(tailrace.path(pipeline, "large", home=home)) for home in (two, one))
        harness.check_same("The datasets", *results)
        harness.print_table(f"One large partition of {pipeline}, from `{source.name}`", rows)
        if stacks.exists():
            samples = sum(int(line.rpartition(" ")[2]) for line in stacks.read_text().splitlines())
            print(f"\nOne thread holds the GIL for {samples / SAMPLES_A_SECOND / rows[1].seconds:.1%}.")
        record = RunRecord.read(list_files(one / "state" / "runs")[0].path)
    print(f"With one thread, {describe(record)}")
    print(f"Projected: {projected(record, 10):.1f} on 10 workers, {projected(record, 100):.1f} on 100.")


def compare_workers(source: Path) -> None:
    """Each worker has one thread, and the pool of traces decides how many of the two work."""
    compose = Compose(Path(tempfile.mkdtemp()))
    cluster = Cluster(compose, proxy=SimpleNamespace(url=f"http://127.0.0.1:{compose.ports['s3']}"))
    os.environ |= {name: value for name, value in compose.environment("cli").items() if name[:4] == "AWS_"}
    records, results = [], []
    with servers.minio(compose), servers.postgres(compose), servers.redis(compose), cluster.up():
        for workers in (1, 2):
            name = f"on-{workers}"
            transfer(source, cluster.bucket / "landing" / "traces" / name)
            pool = {"pool": "heavy", "slots": workers, "include_deferred": False}
            cluster.api.call("PATCH", "pools/heavy", pool)
            cluster.trigger("traces", partition=name, threads=1, shards=4, accept=["all"]).wait()
            found = (RunRecord.read(file.path) for file in list_files(cluster.bucket / "state" / "runs"))
            records.append(next(record for record in found if record.partition == name))
            results.append(contents(cluster.current("traces", name)))
    shutil.rmtree(compose.folder)
    harness.check_same("The datasets", *results)
    one, two = map(_seconds, records)
    print(f"\nOn one Celery worker, {describe(records[0])}")
    print(f"Two take {two:.1f} s, a speed-up of {one / two:.2f}. Projected: {projected(records[0], 2):.2f}.")


def run(folder: Path, scale: float) -> None:
    compare_threads("traces", folder / "traces")
    compare_threads("pods", folder / "many-lists")
    compare_threads("pods", folder / "one-list")
    compare_threads("words", harness.folder_of("words", folder, scale) / "corpus")
    compare_threads("genomics", folder / "genomics")
    compare_workers(folder / "traces")


if __name__ == "__main__":
    harness.main("scaling", prepare, run, scales=[10])
