"""The monitor's speed beside a bare loop, and the error of its time left beside `makeflow_monitor`'s rule."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import harness, progress_nextflow, progress_snakemake
from benchmarks.generators.progress import SHAPES, chains, independent, log_lines, rerun
from benchmarks.progress_errors import Cut, by_current_rate, median_error
from tailrace.progress import MakeflowLog

JOBS = 500_000  # Two events each.
SEEDS = range(5)
RECORDED = harness.ROOT.parent / "shared" / "data" / "makeflow"


def _time_of(line: str) -> float | None:
    fields = line.split()
    if line[0] != "#":
        return int(fields[0]) / 1e6
    return int(fields[2]) / 1e6 if fields[1] in ("FILE", "STARTED", "COMPLETED", "ABORTED") else None


def replay(text: str, history: Path | None = None) -> Iterator[Cut]:
    """Cut the last attempt at each tenth of its length. Yield the snapshot, true time left and length."""
    lines = [(_time_of(line), line) for line in text.splitlines(keepends=True)]
    start, end = [time for time, line in lines if line.startswith("# STARTED")][-1], lines[-1][0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "replay.makeflowlog")
        log = MakeflowLog(path, history=history)
        for tenth in range(1, 10):
            now = start + (end - start) * tenth / 10
            path.write_text("".join(line for time, line in lines if time is None or time <= now))
            yield log.poll(now), end - now, end - start


def _print_shapes(folder: Path) -> None:
    print(f"\n**Error of the time left on generated workflows, mean of {len(SEEDS)} seeds**\n")
    print("| Shape | Current rate | Plain log | Verbose log | With an earlier run |\n|---|--:|--:|--:|--:|")
    history = folder / "earlier.makeflowlog"
    for name, shape in SHAPES.items():
        rows = []
        for seed in SEEDS:
            rng = random.Random(seed)
            workflow = shape(rng)
            history.write_text("".join(log_lines(rerun(workflow, rng))))
            plain = list(replay("".join(log_lines(workflow, verbose=False))))
            verbose = "".join(log_lines(workflow))
            ours = map(median_error, [plain, replay(verbose), replay(verbose, history)])
            rows.append([median_error(plain, by_current_rate), *ours])
        print(f"| {name} |", *(f"{statistics.mean(column):.1%} |" for column in zip(*rows, strict=True)))


def _print_recorded() -> None:
    print("\n**Error of the time left on recorded logs**\n\n| Log | Current rate | Tailrace |\n|---|--:|--:|")
    cases = [(name, None) for name in ("completed", "uneven300", "public_cluster_100", "phases")]
    for name, history in [*cases, ("phases", RECORDED / "phases_earlier.makeflowlog")]:
        cuts = list(replay((RECORDED / f"{name}.makeflowlog").read_text(), history))
        label = f"{name}, with an earlier run" if history else name
        print(f"| {label} | {median_error(cuts, by_current_rate):.1%} | {median_error(cuts):.1%} |")


def _logs(scale: float) -> dict[str, Callable[[], Iterator[str]]]:
    """Workflows of twice the size, so that half of each is a run in mid-course and needs an estimate."""
    jobs, rng = round(2 * JOBS * scale), random.Random(0)
    logs = {"plain": lambda: log_lines(independent(rng, jobs, slots=200), verbose=False, files=False)}
    if scale <= 1:
        logs["files"] = lambda: log_lines(independent(rng, jobs, slots=200), verbose=False)
        logs["verbose"] = lambda: log_lines(chains(rng, jobs // 3, 3, 200))
    return logs


def prepare(folder: Path, scale: float) -> None:
    if scale == 1:
        progress_snakemake.record_real_runs(folder)
    for name, lines in _logs(scale).items():
        path, events = folder / f"{name}.makeflowlog", 0
        if path.exists():
            continue
        with path.with_suffix(".part").open("w") as file:
            for line in lines():
                file.write(line)
                events += not line.startswith(("# NODE", "# STARTED"))
                if events == round(2 * JOBS * scale):
                    break
        path.with_suffix(".part").rename(path)


def _time_monitor(path: Path, title: str, repeats: int) -> None:
    ours = [*harness.TAILRACE, "monitor", "--at-last-event", "-f", "json", path]
    loop = [sys.executable, harness.ROOT / "benchmarks" / "peers" / "progress_loop.py", path]
    snapshot, peer = (json.loads(subprocess.check_output(command)) for command in (ours, loop))
    seconds = sum(c["counts"]["complete"] * c["mean_seconds"] for c in snapshot["categories"])
    harness.check_same("Completed jobs", snapshot["counts"]["complete"], peer["complete"])
    harness.check_same("Durations", round(seconds / peer["complete"], 2), round(peer["mean_seconds"], 2))
    rows = harness.in_turns(repeats, {"tailrace monitor, with time left": ours, "bare Python loop": loop})
    harness.print_table(f"{title} ({path.stat().st_size / 1e6:.0f} MB)", rows)


def run(folder: Path, scale: float) -> None:
    for name in _logs(scale):
        title = f"{2 * JOBS * scale:,.0f} events, {name} log"
        _time_monitor(folder / f"{name}.makeflowlog", title, 3 if scale <= 1 else 1)
    if scale == 1:
        _print_shapes(folder)
        if RECORDED.is_dir():
            _print_recorded()
        progress_snakemake.print_generated(folder, SEEDS)
        progress_snakemake.print_real(folder)
        progress_nextflow.print_generated(SEEDS)


if __name__ == "__main__":
    harness.main("progress", prepare, run)
