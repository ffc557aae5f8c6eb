"""Write the small workspace that later releases must open, as tests/releases/<version>.tar.xz."""

import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.advance import advance
from tailrace.runner.publish import Held
from tailrace.runner.run import Run, new_record
from tailrace.sdk.registry import BUILT_IN
from tailrace.store.run_records import Process

ROOT = Path(__file__).parent.parent
DAY, INTERRUPTED_DAY = "2026-01-05", "2026-01-06"
#: The larger files of the samples, which would add size and no format.
_LEFT_OUT = shutil.ignore_patterns("*.parquet", "training.csv", "*-tumour_*", "jaeger-*")


def write_workspace(home: Path) -> None:
    samples = ROOT / "include" / "samples"
    for pipeline in BUILT_IN:
        shutil.copytree(samples / pipeline / "day-2", home / "landing" / pipeline / DAY, ignore=_LEFT_OUT)
        tailrace.run(pipeline, DAY, home=home)
    (home / "tailrace.yaml").write_text("checks: {pods: [{figure: rows_out, max: 1}]}\n")
    with suppress(Held):
        tailrace.run("pods", DAY, options={"target": "kubernetes"}, home=home)
    tailrace.approve("pods", DAY, by="release", home=home)
    shutil.copytree(
        samples / "words" / "day-3", home / "landing" / "words" / INTERRUPTED_DAY, ignore=_LEFT_OUT
    )
    run = Run(Workspace(home), new_record("words", INTERRUPTED_DAY, process=Process.this()))
    run.request = Request(INTERRUPTED_DAY)
    advance(run, through="count")
    run.stages.run_shard("count", 0)
    run.fail("stopped after its first shard.")
    tailrace.status(home=home)
    with closing(sqlite3.connect(home / "catalog.db")) as catalog:
        catalog.execute("VACUUM")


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
