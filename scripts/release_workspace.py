"""Write the small workspace that later releases must open, as tests/releases/<version>.tar.xz.

It holds every format of docs/formats.md but the pointer, which only an object store has.
It needs bwa and fastp.
"""

import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import tailrace
from tailrace import genomics, traces, words
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import plan_backfill
from tailrace.plan.recipes import Request
from tailrace.progress import MakeflowLog
from tailrace.runner.advance import advance
from tailrace.runner.backfills import start_backfill
from tailrace.runner.publish import Held
from tailrace.runner.run import Run, new_record
from tailrace.runner.upkeep import queue_late_partitions
from tailrace.sdk.registry import BUILT_IN
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import Process

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "include" / "samples"
DAY, INTERRUPTED_DAY = "2026-01-05", "2026-01-06"
#: The days of the feed `fetched`, by what was done to each.
ROLLED_BACK, HELD, REJECTED, ERASED, QUEUED = (f"2026-02-0{day}" for day in range(1, 6))
#: The larger files of the samples, which would add size and no format.
_LEFT_OUT = shutil.ignore_patterns("*.parquet", "training.csv", "*-tumour_*", "jaeger-*")
_SETTINGS = """\
upkeep_days: 0
feeds:
  aligned:
    pipeline: genomics
    options: {reference: reference.fa, aligner: bwa, trim: yes, agd: yes, log_goodput: yes, accept: all}
  fetched:
    pipeline: pods
    fetch: [cp, export.csv, "{folder}"]
    options: {column_map: map.yaml, target: kubernetes}
traces: {write_set_aside: yes, accept: all}
words: {near_duplicates: 0.8}
pods: {simulate: [best-fit, packing], seeds: 1, accept: all}
checks:
  fetched: [{figure: rows_out, max: 2}]
"""
_COLUMN_MAP = """\
version: 2
pods:
  columns: {name: Pod, cpu: CPU, memory: RAM}
  units: {cpu: quantity, memory: quantity}
"""


def write_workspace(home: Path) -> None:
    (home / "tailrace.yaml").write_text(_SETTINGS)
    (home / "map.yaml").write_text(_COLUMN_MAP)
    shutil.copy(SAMPLES / "genomics" / "reference.fa", home)
    _publish_samples(home)
    _decide(home)
    _write_direct_results(home, home / "direct")
    _leave_work_undone(home)
    catalog = Catalog(Workspace(home))
    catalog.runs()
    for feed in Workspace(home).feeds:
        catalog.datasets(feed)
    with closing(sqlite3.connect(home / "catalog.db")) as database:
        database.execute("VACUUM")


def _publish_samples(home: Path) -> None:
    for pipeline in BUILT_IN:
        shutil.copytree(SAMPLES / pipeline / "day-2", home / "landing" / pipeline / DAY, ignore=_LEFT_OUT)
        tailrace.run(pipeline, DAY, home=home)
    with (home / "tailrace.yaml").open("a") as settings:
        settings.write("  pods: [{figure: rows_out, max: 1}]\n")
    with suppress(Held):
        tailrace.run("pods", DAY, options={"target": "kubernetes"}, home=home)
    tailrace.approve("pods", DAY, by="release", home=home)

    [bam], reads = (home / "landing" / "genomics" / DAY).glob("*.bam"), home / "landing" / "aligned" / DAY
    genomics.convert(bam, home / "all.fastq")
    reads.mkdir(parents=True)
    (reads / "few.fastq").write_text("".join((home / "all.fastq").read_text().splitlines(True)[:800]))
    (home / "all.fastq").unlink()
    tailrace.run("aligned", DAY, home=home)


def _decide(home: Path) -> None:
    def fetch(day: str, pods: int) -> None:
        (home / "export.csv").write_text("Pod,CPU,RAM\n" + "".join(f"pod-{n},2,1Gi\n" for n in range(pods)))
        with suppress(Held):
            tailrace.run("fetched", day, refetch=True, home=home)

    for day, pods in [(ROLLED_BACK, 1), (ROLLED_BACK, 2), (HELD, 3), (REJECTED, 3), (ERASED, 1)]:
        fetch(day, pods)
    tailrace.rollback("fetched", ROLLED_BACK, home=home)
    tailrace.reject("fetched", REJECTED, home=home)
    tailrace.erase("fetched", ERASED, yes=True, home=home)


def _write_direct_results(home: Path, folder: Path) -> None:
    spans = tailrace.path("traces", DAY, home=home)
    traces.score(spans, spans, folder / "scores")
    words.clean(tailrace.path("words", DAY, home=home), folder / "corpus")
    log = shutil.copy(SAMPLES / "progress" / "nightly.makeflowlog", folder)
    (folder / "snapshot.json").write_text(json.dumps(MakeflowLog(log).poll().to_json()))


def _leave_work_undone(home: Path) -> None:
    workspace = Workspace(home)
    shutil.copytree(
        SAMPLES / "words" / "day-3", home / "landing" / "words" / INTERRUPTED_DAY, ignore=_LEFT_OUT
    )
    run = Run(workspace, new_record("words", INTERRUPTED_DAY, process=Process.this()))
    run.request = Request(INTERRUPTED_DAY)
    advance(run, through="count")
    run.stages.run_shard("count", 0)
    run.fail("stopped after its first shard.")
    queue_late_partitions(workspace, workspace.feed("pods"))
    start_backfill(workspace, plan_backfill(workspace, "fetched", QUEUED, QUEUED))


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    target = ROOT / "tests" / "releases" / f"{tailrace.__version__}.tar.xz"
    # Reports would otherwise carry the chart library, which is not ours to commit.
    without_charts = patch("tailrace.sdk.report.vega.chart_library", return_value=(b"", b""))
    with tempfile.TemporaryDirectory() as folder, without_charts, patch.dict(os.environ, LOGNAME="release"):
        write_workspace(Path(folder))
        with tarfile.open(target, "x:xz") as archive:
            archive.add(folder, "workspace", filter=_anonymous)
