"""Spans to a store, beside only reading them and beside plain Python. The usual size is a million spans."""

import hashlib
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.generators.traces import EXPORTS, make_spans, write_csv, write_export, write_id_manager
from tailrace.core.storage.atomic import local_output
from tailrace.traces import TraceStore

USUAL_SPANS = 1_000_000
# A span takes twice the bytes in JSON, and the peer holds the whole document as Python objects.
USUAL_JSON_SPANS = 100_000
PEERS = Path(__file__).parent / "peers"


def _export(folder: Path, kind: str) -> Path:
    return folder / f"{kind}.json"


def prepare(folder: Path, scale: float) -> None:
    if not (folder / "train.csv").exists():
        write_id_manager(folder / "id_manager")
        with local_output(folder / "train.csv") as path:
            write_csv(path, make_spans(round(USUAL_SPANS * scale)))
    missing = [kind for kind in EXPORTS if not _export(folder, kind).exists()]
    frame = make_spans(round(USUAL_JSON_SPANS * scale)) if missing else None
    for kind in missing:
        with local_output(_export(folder, kind)) as path:
            write_export(path, frame, kind)


def _digest(store: Path) -> str:
    """Of every graph, node and span, however they were pickled."""
    digest = hashlib.sha256()
    with TraceStore(store) as graphs:
        for frame in (graphs.graphs()[["trace_id", "parent_id", "depth"]], graphs.nodes(), graphs.spans()):
            for column in frame:
                values = frame[column].fillna(-1) if column == "parent" else frame[column]
                digest.update(values.to_numpy("S32" if column == "trace_id" else None).tobytes())
    return digest.hexdigest()


def _convert(folder: Path, out: Path, name: str) -> list[object]:
    return [*harness.TAILRACE, "traces", "csv-to-db", "-i", folder, "-o", out / name, "-n", name]


def _only_read(path: Path) -> list[object]:
    return [sys.executable, PEERS / "traces_read.py", path]


def run_table(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        commands = {
            "tailrace traces csv-to-db": _convert(folder, out, "train"),
            "pyarrow, only reading": _only_read(folder / "train.csv"),
        }
        rows = harness.in_turns(5 if scale <= 1 else 2, commands)
        if scale <= 1:  # It needs over 1 GiB for each million spans.
            plain = [sys.executable, PEERS / "traces_plain.py", folder, out / "plain.db"]
            rows.append(harness.measure("plain Python and pickle", plain))
            harness.check_same(
                "the graphs", _digest(out / "train/processed/train"), _digest(out / "plain.db")
            )
    harness.print_table(f"{round(USUAL_SPANS * scale):,} spans from CSV to a store", rows)


def run_exports(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out, repeats = Path(temporary), 3 if scale <= 1 else 1
        for kind in EXPORTS:
            commands = {
                "tailrace traces csv-to-db": _convert(folder, out, kind),
                "Python's json, only parsing": _only_read(_export(folder, kind)),
            }
            rows = harness.in_turns(repeats, commands)
            size = _export(folder, kind).stat().st_size >> 20
            harness.print_table(
                f"About {round(USUAL_JSON_SPANS * scale):,} spans from {kind} JSON ({size} MiB)", rows
            )
        first, *others = (_digest(out / kind / "processed" / kind) for kind in EXPORTS)
        harness.check_same("the formats' graphs", others, [first] * len(others))


def run(folder: Path, scale: float) -> None:
    run_table(folder, scale)
    run_exports(folder, scale)


if __name__ == "__main__":
    harness.main("traces", prepare, run)
