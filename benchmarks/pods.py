"""Pod lists to YAML, beside PyYAML's C emitter. The usual size is ten times the v2023 default list."""

import hashlib
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.generators.pods import write_nodes, write_pods

USUAL_PODS = 81_520
NODES = 1_213
PEER = Path(__file__).parent / "peers" / "pods_pyyaml.py"


def prepare(folder: Path, scale: float) -> None:
    if not (folder / "pods.csv").exists():
        write_pods(folder / "pods.csv", round(USUAL_PODS * scale), days=150)
    if not (folder / "nodes.csv").exists():
        write_nodes(folder / "nodes.csv", NODES)


def digest(path: Path) -> str:
    """Without the empty lines, which only we put around `---`."""
    return hashlib.sha256(path.read_bytes().replace(b"\n\n", b"\n")).hexdigest()


def run(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out, pods, repeats = Path(temporary), folder / "pods.csv", 3 if scale <= 1 else 1
        convert = [*harness.TAILRACE, "pods", "convert", pods, folder / "nodes.csv", "-o"]
        kwok = [*convert, out / "kwok", "--target", "kwok", "--times"]
        commands = {
            "`tailrace pods convert`": [*convert, out / "ours"],
            "PyYAML's C emitter": [sys.executable, PEER, pods, out / "peer.yaml"],
            "`tailrace pods convert --target kwok --times`": kwok,
        }
        rows = harness.in_turns(repeats, commands)
        harness.check_same("the manifests", digest(out / "ours/pods/pods.yaml"), digest(out / "peer.yaml"))
    harness.print_table(f"{round(USUAL_PODS * scale):,} pods to YAML", rows)


if __name__ == "__main__":
    harness.main("pods", prepare, run)
