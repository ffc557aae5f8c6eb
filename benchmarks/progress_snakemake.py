"""The error of the time left on Snakemake logs, beside the rule "current rate"."""

import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.generators.progress import SHAPES, Workflow, barriers, chains, independent, rerun
from benchmarks.generators.snakemake import snakefile, snakemake_log
from benchmarks.progress_errors import Cut, by_current_rate, median_error
from tailrace.progress import SnakemakeLog


def installed(folder: str) -> str | None:
    """Each version of Snakemake has an environment of its own under `.tools/`."""
    return shutil.which("snakemake", path=harness.ROOT / ".tools" / folder / "bin")


SNAKEMAKE = installed("snakemake") or shutil.which("snakemake")


def replay(text: str, history: Path | None = None) -> Iterator[Cut]:
    """Cut the log at each tenth of the time from its first timestamp to its last."""
    lines, moment = [], 0.0
    for line in text.splitlines(keepends=True):
        if line.startswith("["):
            moment = time.mktime(time.strptime(line[1:25]))
        lines.append((moment, line))
    start, end = next(moment for moment, _ in lines if moment), moment
    # The file stays open for writing: otherwise a run on this host would count as dead.
    with tempfile.NamedTemporaryFile(suffix=".snakemake.log") as file:
        path = Path(file.name)
        log = SnakemakeLog(path, history=history)
        for tenth in range(1, 10):
            now = start + (end - start) * tenth / 10
            path.write_text("".join(line for moment, line in lines if moment <= now))
            yield log.poll(now), end - now, end - start


def _errors(text: str, history: Path) -> list[float]:
    cuts = list(replay(text))
    return [median_error(cuts, by_current_rate), median_error(cuts), median_error(replay(text, history))]


def _print_header(title: str) -> None:
    print(f"\n**{title}**\n\n| Shape | Current rate | Tailrace | With an earlier run |\n|---|--:|--:|--:|")


def print_generated(folder: Path, seeds: range) -> None:
    _print_header(f"Error of the time left on generated Snakemake logs, mean of {len(seeds)} seeds")
    history = folder / "earlier.snakemake.log"
    for name, shape in SHAPES.items():
        if name == "restart":  # Snakemake begins a new log at each start.
            continue
        rows = []
        for seed in seeds:
            rng = random.Random(seed)
            workflow = shape(rng)
            history.write_text("".join(snakemake_log(rerun(workflow, rng))))
            rows.append(_errors("".join(snakemake_log(workflow)), history))
        print(f"| {name} |", *(f"{statistics.mean(column):.1%} |" for column in zip(*rows, strict=True)))


def _real_workflows() -> dict[str, tuple[Workflow, dict[str, int]]]:
    """Each takes about a minute, and is given with its rules' threads."""
    rng = random.Random(0)
    phases = [("fetch", 24, 2), ("align", 10, 7), ("merge", 1, 5), ("report", 1, 3)]
    return {
        "independent": (rerun(independent(rng, 60, 0.6, 8), rng, speed=10), {}),
        "chains": (rerun(chains(rng, 24, 3, 8), rng, speed=10), {}),
        "phases": (barriers(rng, phases, 4), {}),
        "phases with threads": (barriers(rng, phases, 8), {"align": 4}),
    }


def record_real_runs(folder: Path) -> None:
    """Run each workflow twice with the real Snakemake. Their jobs only sleep, so they run side by side."""
    for day in ("earlier", "today") if SNAKEMAKE else ():
        running = []
        for name, (workflow, threads) in _real_workflows().items():
            home = folder / "snakemake" / name / day
            if SnakemakeLog(home).poll().state == "completed":
                continue
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir(parents=True)
            (home / "Snakefile").write_text(snakefile(rerun(workflow, random.Random(day)), threads))
            command = [SNAKEMAKE, "--cores", str(workflow.slots), "--scheduler", "greedy"]
            running.append(subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL))
        harness.check_same("Snakemake's exit statuses", [run.wait() for run in running], [0] * len(running))


def print_real(folder: Path) -> None:
    if not (folder / "snakemake").is_dir():
        print("\nSnakemake is not installed, so no real run was measured.")
        return
    _print_header("Error of the time left on real Snakemake runs")
    for name in _real_workflows():
        home = folder / "snakemake" / name
        (log,) = (home / "today" / ".snakemake" / "log").iterdir()
        print(f"| {name} |", *(f"{error:.1%} |" for error in _errors(log.read_text(), home / "earlier")))
