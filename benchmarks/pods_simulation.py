"""Simulations: a full cluster beside plain NumPy, a million jobs, and waits beside real replays."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.generators.pods import write_nodes, write_pods
from benchmarks.peers import pods_scheduler
from tailrace.pods.options import POLICIES

NODES = 1_213
LISTED_PODS = 8_152
USUAL_JOBS = 1_000_000
#: So many jobs a day keep about three quarters of these nodes' GPUs busy, with a queue in the afternoon.
JOBS_A_DAY = 40_000
SEEDS = 10
REPLAYS = 4
PEER = Path(__file__).parent / "peers" / "pods_plain_placement.py"
SIMULATE = [*harness.TAILRACE, "pods", "simulate"]


def prepare(folder: Path, scale: float) -> None:
    if not (folder / "jobs.csv").exists():
        jobs = round(USUAL_JOBS * min(scale, 3))
        write_nodes(folder / "nodes.csv", NODES)
        write_pods(folder / "pods.csv", LISTED_PODS, choosy=0)
        write_pods(folder / "jobs.csv", jobs, days=max(1, jobs // JOBS_A_DAY))


def figures(folder: Path) -> dict:
    return json.loads((folder / "simulation.json").read_text())["variants"][0]


def time_load(folder: Path, out: Path, scale: float) -> None:
    lists, seeds = [folder / "pods.csv", folder / "nodes.csv"], SEEDS if scale >= 1 else 2
    command = [*SIMULATE, *lists, "--load", "1.3", "--seeds", str(seeds)]
    harness.measure("compile", [*command, "--policy", "fgd", "-o", out / "first"])
    rows = [
        harness.measure(
            f"`tailrace pods simulate --policy {name}`", [*command, "--policy", name, "-o", out / name]
        )
        for name in ("best-fit", *(name for name in POLICIES if name != "best-fit"))
    ]
    peer = ["sh", "-c", '"$@" > "$0"', out / "peer.txt", sys.executable, PEER, *lists, "1.3", str(seeds)]
    rows.insert(1, harness.measure("Best fit in plain NumPy", peer))
    difference = abs(float((out / "peer.txt").read_text()) - figures(out / "best-fit")["allocated_percent"])
    harness.check_same("the allocation, to within a point", difference < 1, True)
    harness.print_table(f"{seeds} seeds of {NODES:,} nodes, filled to 130 %", rows)


def time_queues(folder: Path, out: Path, scale: float) -> None:
    rows = []
    for rule in ("fifo", "skip", "backfill"):
        command = [
            *SIMULATE,
            folder / "jobs.csv",
            folder / "nodes.csv",
            "--policy",
            "fgd",
            "--queueing",
            rule,
        ]
        row = harness.measure(f"`tailrace pods simulate --queueing {rule}`", [*command, "-o", out / rule])
        rows.append(replace(row, note=f"mean wait {figures(out / rule)['mean_wait_seconds']:,.0f} s"))
    harness.print_table(f"{round(USUAL_JOBS * min(scale, 3)):,} jobs on {NODES:,} nodes", rows)


def compare_waits(folder: Path, out: Path, scale: float) -> None:
    """kube-scheduler's packing profile is best fit by GPUs, and it skips pods that do not fit."""
    if (missing := pods_scheduler.missing_programs()) or scale < 1:
        print(f"\nThe replays were left out. They need the usual size, and on PATH: {', '.join(missing)}.")
        return
    sizes = [1, 2, 1, 4, 1, 1, 8, 2, 1, 4, 1]
    rows = (
        f"p{n},{sizes[n % 11]},{sizes[n % 11]},{n * 170},{n * 170 + 900 + n * 737 % 2900}\n"
        for n in range(80)
    )
    (out / "jobs.csv").write_text("name,cpu,num_gpu,creation_time,deletion_time\n" + "".join(rows))
    source = [out / "jobs.csv", "--cluster", "3x gpus=8 cpu=8 memory=8G", "--target", "kwok"]
    quiet = {"check": True, "capture_output": True}
    subprocess.run([*harness.TAILRACE, "pods", "convert", *source, "--times", "-o", out / "in"], **quiet)
    flags = ["--policy", "best-fit", "--queueing", "skip", "--seeds", str(SEEDS)]
    subprocess.run([*SIMULATE, *source, *flags, "-o", out / "simulated"], **quiet)
    waits = []
    with pods_scheduler.control_plane(out / "plane") as plane:
        plane.start_scheduler()
        replay = [*harness.TAILRACE, "pods", "replay", out / "in", "--kubeconfig", plane.kubeconfig]
        for _ in range(REPLAYS):
            subprocess.run(
                [*replay, "--scheduler-name", "packing", "--speedup", "500", "-o", out / "r"], **quiet
            )
            waits.append(
                round(json.loads((out / "r/replay.json").read_text())["figures"]["mean_wait_seconds"])
            )
    simulated = figures(out / "simulated")
    print(
        f"\nMean wait of 80 pods: {sorted(waits)} s in replays, and {simulated['mean_wait_seconds']:.0f} "
        f"± {simulated['margins']['mean_wait_seconds']:.0f} s simulated."
    )


def run(folder: Path, scale: float) -> None:
    for step in (time_load, time_queues, compare_waits):
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            step(folder, Path(temporary), scale)


if __name__ == "__main__":
    harness.main("pods_simulation", prepare, run, scales=[1])
