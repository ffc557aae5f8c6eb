"""`sacct --json` to YAML, beside the same jobs as sacct's table, and beside only parsing the JSON."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.pods import CONVERT, digest

USUAL_JOBS = 50_000
START = 1_767_600_000
ONLY_PARSING = "import gc, json, sys; gc.disable(); json.load(open(sys.argv[1]))"


def jobs(count: int) -> Iterator[tuple[dict, str]]:
    """Each job as JSON and as a row. As in Slurm's own JSON, most of a job is the usage of its steps."""
    for number in range(1, count + 1):
        gpus, submitted, user = 1 << number % 4, START + 7 * number, f"u{number % 40}"
        times = {"submission": submitted, "start": submitted + 30, "end": submitted + 900, "elapsed": 870}
        amounts = {"cpu": 8 * gpus, "mem": 49_152 * gpus, "node": 1, "gres/gpu": gpus}
        resources = [
            {"type": kind.partition("/")[0], "name": kind.partition("/")[2], "count": amount}
            for kind, amount in amounts.items()
        ]
        usage = dict.fromkeys(["max", "min", "average", "total"], resources)
        steps = [{"step": {"name": name}, "time": times, "tres": usage} for name in ("batch", "extern")]
        job = {"job_id": number, "user": user, "state": {"current": ["COMPLETED"]}, "time": times}
        tres = ",".join(f"{kind}={amount}" for kind, amount in amounts.items())
        row = "|".join(map(str, [number, user, "COMPLETED", *times.values(), tres]))
        yield job | {"steps": steps, "tres": {"allocated": resources}}, row


def prepare(folder: Path, scale: float) -> None:
    if (folder / "forms/sacct.txt").exists():
        return
    (folder / "forms").mkdir(exist_ok=True)
    listed, rows = zip(*jobs(round(USUAL_JOBS * scale)), strict=True)
    (folder / "forms/sacct.json").write_text(json.dumps({"meta": {}, "jobs": listed, "errors": []}))
    header = "JobID|User|State|Submit|Start|End|ElapsedRaw|AllocTRES"
    (folder / "forms/sacct.txt").write_text("\n".join([header, *rows, ""]))


def run(folder: Path, scale: float) -> None:
    source = folder / "forms/sacct.json"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        commands = {
            "`tailrace pods convert`": [*CONVERT, source, "-o", out / "json"],
            "The same jobs as a table": [*CONVERT, source.with_suffix(".txt"), "-o", out / "table"],
            "Only parsing it with Python's `json`": [sys.executable, "-c", ONLY_PARSING, source],
        }
        rows = harness.in_turns(2, commands)
        harness.check_same(
            "the manifests", *(digest(out / n / "sacct/sacct.yaml") for n in ("json", "table"))
        )
    megabytes = source.stat().st_size / 1e6
    harness.print_table(f"{round(USUAL_JOBS * scale):,} jobs from `sacct --json` ({megabytes:.0f} MB)", rows)


if __name__ == "__main__":
    harness.main("pods", prepare, run, scales=[1])
