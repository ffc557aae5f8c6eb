"""Time whole processes side by side, and print time, ratio and peak memory as a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
TAILRACE = [sys.executable, "-m", "tailrace"]
#: Takes the folder of the inputs, and their multiple of the usual size.
Step = Callable[[Path, float], None]


@dataclass(frozen=True)
class Measurement:
    name: str
    seconds: float
    peak_mib: float
    cpu_seconds: float
    note: str = ""


def in_turns(rounds: int, commands: Mapping[str, Sequence[object]]) -> list[Measurement]:
    """The fastest run of each. They take turns, so that a slow spell of the machine does not fall on one."""
    turns = [[measure(name, command) for name, command in commands.items()] for _ in range(rounds)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True)]


def measure(name: str, command: Sequence[object]) -> Measurement:
    """Memory is summed over the process tree."""
    os.sync()  # The run before may have left writes that this one would wait for.
    argv, cpu_before = list(map(str, command)), sum(os.times()[2:4])
    # Users' installations have compiled bytecode.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = psutil.Popen(argv, stdout=subprocess.DEVNULL, stderr=log, env=environment, cwd=ROOT)
        peak, tree, polls = 0, [process], 0
        while process.poll() is None:
            if polls % 25 == 0:
                tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(map(_peak_bytes, tree)))
            polls += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{name} failed:\n{log.read().decode(errors='replace')}")
    return Measurement(name, seconds, peak / 2**20, sum(os.times()[2:4]) - cpu_before)


def _peak_bytes(process: psutil.Process) -> int:
    """The kernel's high-water mark, which misses no spike between polls; elsewhere, the present size."""
    try:
        if psutil.LINUX:
            return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
        return process.memory_info().rss
    except (OSError, IndexError, psutil.Error):
        return 0


def print_table(title: str, rows: Sequence[Measurement]) -> None:
    """The first row is ours; each ratio is that row's time over the first's."""
    print(f"\n**{title}**\n\n| Run | Seconds | Time / ours | Peak MiB | Note |\n|---|--:|--:|--:|---|")
    for row in rows:
        ratio = row.seconds / rows[0].seconds
        print(
            f"| {row.name} | {row.seconds:.2f} | {ratio:.2f} | {row.peak_mib:,.0f} | {row.note} |", flush=True
        )


def check_same(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(
            f"{what} differ, so the timings mean nothing: {str(ours)[:200]} != {str(theirs)[:200]}"
        )


def folder_of(part: str, other: Path, scale: float) -> Path:
    """The folder of a part's inputs, given that of any other."""
    folder = other.parent.parent / part / f"x{scale:g}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def main(part: str, prepare: Step, run: Step, scales: Sequence[float] = (1, 10)) -> None:
    """The command line of one part's benchmark. `prepare` makes the inputs that its folder still lacks."""
    parser = argparse.ArgumentParser(description=f"Benchmark {part} beside its peers.")
    parser.add_argument("--scale", type=float, nargs="+", default=scales, help="multiples of the usual size")
    parser.add_argument("--data", type=Path, default=ROOT / ".bench", help="where inputs are kept")
    parser.add_argument("--prepare", action="store_true", help="only make the inputs")
    args = parser.parse_args()
    for scale in args.scale:
        folder = args.data.resolve() / part / f"x{scale:g}"
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder, scale)
        if not args.prepare:
            run(folder, scale)
