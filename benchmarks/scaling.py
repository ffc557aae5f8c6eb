"""The serial share of one large partition, from its run's own records, and that of traces on Celery.

The usual size is 1 GB of text, a million spans and 1.2 million reads. The cluster is that of
`make test-cluster`, and needs its programs.
"""

import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from benchmarks import genomics, harness, words
from benchmarks.generators.traces import make_spans, write_csv
from deploy.transfer import transfer
from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.atomic import local_output
from tailrace.sdk.storage.locations import list_files
from tailrace.store.run_records import RunRecord

USUAL_SPANS = 1_000_000
COPIES_OF_READS = 0.2
OPTIONS = {"traces": ["--set", "accept=lost-rows"], "words": [], "genomics": []}


def prepare(folder: Path, scale: float) -> None:
    for number in range(math.ceil(scale)):
        if not (file := folder / "traces" / f"train-{number}.csv").exists():
            with local_output(file) as path:
                write_csv(path, make_spans(round(USUAL_SPANS * min(scale, 1)), seed=number))
    words.prepare(harness.folder_of("words", folder, scale), scale)
    if not (file := folder / "genomics" / "sample.bam").exists():
        genomics.prepare(usual := harness.folder_of("genomics", folder, 1), 1)
        with local_output(file) as path:
            copies = [usual / "binned.bam"] * math.ceil(scale * COPIES_OF_READS)
            subprocess.run(["samtools", "cat", "-o", path, *copies], check=True)


def seconds_of(record: RunRecord) -> tuple[float, float]:
    """The whole run's, and those in stages of several shards."""
    shared = [shard for stage in record.stages if len(stage.shards) > 1 for shard in stage.shards]
    return record.ended - record.started, sum(shard.updated - shard.started for shard in shared)


def projected(record: RunRecord, workers: int) -> float:
    """The speed-up over a run on one worker, by Amdahl's law."""
    whole, shared = seconds_of(record)
    return whole / (whole - shared + shared / workers)


def print_shares(records: Sequence[RunRecord]) -> None:
    print("\n| Pipeline | Seconds | Serial share | 10 workers | 100 | Stages: shards, seconds |")
    print("|---|--:|--:|--:|--:|---|")
    for record in records:
        whole, shared = seconds_of(record)
        stages = "; ".join(
            f"{stage.name}: {len(stage.shards)}, {sum(s.updated - s.started for s in stage.shards):.1f}"
            for stage in record.stages
        )
        speed_ups = f"{projected(record, 10):.1f} | {projected(record, 100):.1f}"
        print(f"| {record.pipeline} | {whole:.1f} | {1 - shared / whole:.1%} | {speed_ups} | {stages} |")


def run_alone(pipeline: str, source: Path) -> RunRecord:
    with tempfile.TemporaryDirectory(dir=source.parent) as home:
        run = ["run", pipeline, "--input", source, "--home", home, *OPTIONS[pipeline]]
        harness.measure(pipeline, [*harness.TAILRACE, *run])
        return RunRecord.read(list_files(Workspace(Path(home)).state / "runs")[0].path)


def run_on_celery(source: Path) -> None:
    """Each worker has one thread, and the pool of traces decides how many of the two work."""
    from tests.cluster import servers
    from tests.cluster.cluster import Cluster
    from tests.cluster.compose import Compose
    from tests.cluster.datasets import contents

    compose = Compose(Path(tempfile.mkdtemp()))
    cluster = Cluster(compose, proxy=SimpleNamespace(url=f"http://127.0.0.1:{compose.ports['s3']}"))
    os.environ |= {name: value for name, value in compose.environment("cli").items() if name[:4] == "AWS_"}
    records, results = [], []
    with servers.minio(compose), servers.postgres(compose), servers.redis(compose), cluster.up():
        for workers in (1, 2):
            name = f"on-{workers}"
            transfer(source, cluster.bucket / "landing" / "traces" / name)
            cluster.api.call("PATCH", "pools/heavy", {"slots": workers}, update_mask="slots")
            cluster.trigger("traces", partition=name, threads=1, accept=["lost-rows"]).wait()
            found = (RunRecord.read(file.path) for file in list_files(cluster.bucket / "state" / "runs"))
            records.append(next(record for record in found if record.partition == name))
            results.append(contents(cluster.current("traces", name)))
    shutil.rmtree(compose.folder)
    harness.check_same("The datasets", *results)
    print_shares(records[:1])
    one, two = (seconds_of(record)[0] for record in records)
    print(f"\nTwo workers take {two:.1f} s, a speed-up of {one / two:.2f}.")
    print(f"The projection was {projected(records[0], 2):.2f}.")


def run(folder: Path, scale: float) -> None:
    sources = {name: folder / name for name in OPTIONS}
    sources["words"] = harness.folder_of("words", folder, scale) / "corpus"
    print_shares([run_alone(pipeline, source) for pipeline, source in sources.items()])
    run_on_celery(folder / "traces")


if __name__ == "__main__":
    harness.main("scaling", prepare, run, scales=[10])
