"""Pod lists to YAML beside PyYAML's C emitter, a long sacct export, and a replay beside the bare scheduler.

The usual size is ten times the v2023 default list, a million rows of sacct, and 2,000 pods to replay.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness
from benchmarks.generators.pods import write_nodes, write_pods, write_sacct, write_sinfo
from benchmarks.peers import pods_scheduler

USUAL_PODS = 81_520
USUAL_SACCT_ROWS = 1_000_000
USUAL_REPLAYED_PODS = 2_000
NODES = 1_213
PEER = Path(__file__).parent / "peers" / "pods_pyyaml.py"
CONVERT = [*harness.TAILRACE, "pods", "convert"]


def prepare(folder: Path, scale: float) -> None:
    if not (folder / "pods.csv").exists():
        write_pods(folder / "pods.csv", round(USUAL_PODS * scale), days=150)
    if not (folder / "nodes.csv").exists():
        write_nodes(folder / "nodes.csv", NODES)
    if not (folder / "sinfo.txt").exists():
        # Ten times as many rows would need over 5 GB of disk for each run's YAML.
        write_sacct(folder / "sacct.txt", round(USUAL_SACCT_ROWS * min(scale, 3)), days=150, steps=False)
        write_sinfo(folder / "sinfo.txt", 200)


def digest(path: Path) -> str:
    """Without the empty lines, which only we put around `---`."""
    return hashlib.sha256(path.read_bytes().replace(b"\n\n", b"\n")).hexdigest()


def time_conversion(folder: Path, out: Path, scale: float) -> None:
    pods, repeats = folder / "pods.csv", 3 if scale <= 1 else 1
    convert = [*CONVERT, pods, folder / "nodes.csv", "-o"]
    commands = {
        "`tailrace pods convert`": [*convert, out / "ours"],
        "PyYAML's C emitter": [sys.executable, PEER, pods, out / "peer.yaml"],
        "`tailrace pods convert --target kwok --times`": [
            *convert,
            out / "kwok",
            "--target",
            "kwok",
            "--times",
        ],
    }
    rows = harness.in_turns(repeats, commands)
    harness.check_same("the manifests", digest(out / "ours/pods/pods.yaml"), digest(out / "peer.yaml"))
    harness.print_table(f"{round(USUAL_PODS * scale):,} pods to YAML", rows)


def time_sacct(folder: Path, out: Path, scale: float) -> None:
    rows, digests = [], []
    for flags in ([], ["--memory", "128M"]):
        command = [*CONVERT, folder / "sacct.txt", folder / "sinfo.txt", "-o", out / "slurm", *flags]
        rows.append(harness.measure(" ".join(["`tailrace pods convert", *flags]) + "`", command))
        with (out / "slurm/sacct/sacct.yaml").open("rb") as written:
            digests.append(hashlib.file_digest(written, "sha256").hexdigest())
        shutil.rmtree(out / "slurm")
    harness.check_same("the manifests", *digests)
    harness.print_table(f"{round(USUAL_SACCT_ROWS * min(scale, 3)):,} jobs from sacct to YAML", rows)


def time_replay(folder: Path, out: Path, scale: float) -> None:
    """All pods arrive at once, and just fill the cluster. Each side is timed until its last pod is bound."""
    if missing := pods_scheduler.missing_programs():
        print(f"\nThe replay was left out. Not on PATH: {', '.join(missing)}.")
        return
    nodes = max(1, round(USUAL_REPLAYED_PODS * min(scale, 3) / 8))
    count, manifests = 8 * nodes, out / "burst/jobs"
    (out / "jobs.csv").write_text(
        "name,cpu_milli,num_gpu\n" + "".join(f"p{n},1000,1\n" for n in range(count))
    )
    cluster = f"{nodes}x gpus=8 cpu=96 memory=768G"
    harness.measure(
        "convert", [*CONVERT, out / "jobs.csv", "-o", out / "burst", "--target", "kwok", "--cluster", cluster]
    )

    with pods_scheduler.control_plane(out / "replay") as plane:
        pods_scheduler.start_scheduler(plane)
        command = [*harness.TAILRACE, "pods", "replay", manifests, "--kubeconfig", plane.kubeconfig]
        whole = harness.measure("`tailrace pods replay`", [*command, "-o", out / "results"])
    figures = json.loads((out / "results/replay.json").read_text())["figures"]
    harness.check_same("the pods placed", figures["pods_placed"], count)
    rows = [replace(whole, seconds=count / figures["placed_per_real_second"])]
    for name, is_waiting in {
        "`kubectl create`": False,
        "The scheduler alone, on pods that exist already": True,
    }.items():
        with pods_scheduler.control_plane(out / f"peer-{is_waiting}") as plane:
            seconds = pods_scheduler.seconds_to_place(plane, manifests, count, create_first=is_waiting)
        rows.append(harness.Measurement(name, seconds, 0, 0))
    noted = [replace(row, note=f"{count / row.seconds:,.0f} pods a second") for row in rows]
    harness.print_table(f"{count:,} pods placed on {nodes:,} nodes", noted)


def run(folder: Path, scale: float) -> None:
    for step in (time_conversion, time_sacct, time_replay):
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            step(folder, Path(temporary), scale)


if __name__ == "__main__":
    harness.main("pods", prepare, run)
