"""A backfill of small days through a real Airflow, beside one with a task for each stage, and no Airflow."""

import json
import shutil
import sys
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import ROOT, TAILRACE, Measurement, check_same, measure, print_table
from tailrace.airflow.local.server import LocalAirflow
from tailrace.config.workspace import Workspace

PIPELINE = "pods"
IN_ONE_PROCESS = (
    "import sys, tailrace; [tailrace.run(sys.argv[1], day, home=sys.argv[2]) for day in sys.argv[3:]]"
)


def _days(scale: float) -> list[str]:
    return [(date(2025, 1, 1) + timedelta(days=n)).isoformat() for n in range(round(30 * scale))]


def prepare(folder: Path, scale: float) -> None:
    for day in _days(scale):
        if not (folder / "landing" / PIPELINE / day).exists():
            shutil.copytree(
                ROOT / "include" / "samples" / PIPELINE / "day-1", folder / "landing" / PIPELINE / day
            )


def _with_gaps(folder: Path, days: list[str]) -> Path:
    """The same days with a gap after every ten, and a check against the days before."""
    shutil.rmtree(folder / "gaps", ignore_errors=True)
    (folder / "gaps" / PIPELINE).mkdir(parents=True)
    for day, spread in zip(days, _spread(days), strict=True):
        (folder / "gaps" / PIPELINE / spread).symlink_to(folder.resolve() / "landing" / PIPELINE / day)
    return _new_home(
        folder, "checked", f"checks: {{{PIPELINE}: [{{figure: rows_out, max_change: 0.5}}]}}", "gaps"
    )


def _spread(days: list[str]) -> list[str]:
    return [str(date.fromisoformat(day) + timedelta(days=2 * (n // 10))) for n, day in enumerate(days)]


def _new_home(folder: Path, name: str, settings: str = "", landing: str = "landing") -> Path:
    shutil.rmtree(folder / name, ignore_errors=True)
    (folder / name).mkdir()
    (folder / name / "tailrace.yaml").write_text(f"landing: ../{landing}\nquiet_seconds: 0\n{settings}")
    return folder / name


def _backfill(name: str, home: Path, days: list[str]) -> Measurement:
    with LocalAirflow(Workspace(home), port=0).running():
        span = ["--from", days[0], "--to", days[-1]]
        return measure(name, [*TAILRACE, "backfill", PIPELINE, *span, "--wait", "--home", home])


def _results(home: Path, days: list[str]) -> list[dict[str, str]]:
    manifests = (
        json.loads((home / "published" / PIPELINE / day / "manifest.json").read_text()) for day in days
    )
    return [{o["path"]: o["sha256"] for o in m["outputs"] if o["path"] != "report.html"} for m in manifests]


def run(folder: Path, scale: float) -> None:
    days = _days(scale)
    homes = [_new_home(folder, "whole"), _new_home(folder, "alone")]
    alone = [sys.executable, "-c", IN_ONE_PROCESS, PIPELINE, homes[1], *days]
    rows = [
        _backfill("`tailrace backfill --wait`", homes[0], days),
        measure("`tailrace.run` in one process, no Airflow", alone),
    ]
    checked = _with_gaps(folder, days)
    rows.append(_backfill("With gaps and a `max_change` check", checked, _spread(days)))
    check_same("The datasets", _results(homes[0], days), _results(checked, _spread(days)))
    if scale <= 1:
        homes.append(_new_home(folder, "staged", "one_task_below: 0"))
        rows.append(_backfill("With a task for each stage (`one_task_below: 0`)", homes[2], days))
    for home in homes[1:]:
        check_same("The datasets", _results(homes[0], days), _results(home, days))
    rows = [replace(row, note=f"{row.seconds / len(days):.2f} s a day") for row in rows]
    print_table(
        f"{len(days)} days of the {PIPELINE} sample (the memory is the command's, not Airflow's)", rows
    )


if __name__ == "__main__":
    harness.main("backfill", prepare, run, scales=[1])
