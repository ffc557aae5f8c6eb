"""Queries over many days of words, traces and pods, each beside the same query in DuckDB alone.

The usual day is 30 MB of text, 100,000 spans, or 20,000 pods in two lists.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import tailrace
from benchmarks import harness
from benchmarks.generators.pods import write_nodes, write_pods
from benchmarks.generators.traces import make_spans, write_csv
from benchmarks.generators.words import write_corpus
from tailrace.config.workspace import Workspace
from tailrace.store.ledger import Change
from tailrace.store.manifest import Manifest
from tailrace.store.run_records import read_record, save_record
from tailrace.store.versions import PartitionVersions, new_version

USUAL_MEGABYTES, USUAL_SPANS, USUAL_PODS = 30, 100_000, 20_000
YEAR = [str(date(2025, 1, 1) + timedelta(number)) for number in range(365)]
DAYS = {"words": YEAR, "traces": YEAR[:60], "pods": YEAR[:60]}
REAL_DAYS = 3
PEER = Path(__file__).parent / "peers" / "query_duckdb.py"


def _write_words(folder: Path, scale: float, seed: int) -> None:
    write_corpus(folder, USUAL_MEGABYTES * scale, files=1, seed=seed)


def _write_traces(folder: Path, scale: float, seed: int) -> None:
    write_csv(folder / "spans.csv", make_spans(round(USUAL_SPANS * scale), seed=seed))


def _write_pods(folder: Path, scale: float, seed: int) -> None:
    write_nodes(folder / "nodes.csv", 100)
    for number, name in enumerate(["pods_east", "pods_west"]):
        write_pods(folder / f"{name}.csv", round(USUAL_PODS * scale / 2), seed=2 * seed + number)


WRITERS: dict[str, Callable[[Path, float, int], None]] = {
    "words": _write_words,
    "traces": _write_traces,
    "pods": _write_pods,
}


def prepare(folder: Path, scale: float) -> None:
    """Runs a few days of each feed, and repeats them. A feed whose days have become stale is made again."""
    for feed, days in DAYS.items():
        home = folder / feed
        if home.exists() and _states(home, feed) == ["published"] * len(days):
            continue
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        (home / "tailrace.yaml").write_text(f"{feed}: {{accept: all}}\n")
        for number, day in enumerate(days):
            if number < REAL_DAYS:
                (home / "landing" / feed / day).mkdir(parents=True)
                WRITERS[feed](home / "landing" / feed / day, scale, number)
                tailrace.run(feed, day, home=home)
            else:
                _repeat(Workspace(home), feed, days[number % REAL_DAYS], day)


def _states(home: Path, feed: str) -> list[str]:
    return [day["state"] for day in tailrace.status(feed, home=home)]


def _repeat(workspace: Workspace, feed: str, original: str, day: str) -> None:
    """Gives `day` the files of `original`, with its own input, manifest, ledger and run record."""
    shutil.copytree(
        workspace.landing / feed / original, workspace.landing / feed / day, copy_function=os.link
    )
    dataset = PartitionVersions(workspace, feed, original).current()
    run_id = f"{feed}-{day.replace('-', '')}"
    values = json.loads(dataset.manifest.to_json().replace(f"{feed}/{original}", f"{feed}/{day}"))
    manifest = Manifest(**values | {"partition": day, "run_id": run_id, "version": new_version(run_id)})
    record = read_record(workspace, dataset.manifest.run_id)
    save_record(workspace, record.model_copy(update={"id": run_id, "partition": day}))
    versions = PartitionVersions(workspace, feed, day)
    versions.store(dataset.folder, manifest, time.time())
    change = Change(action="published", version=manifest.version, by=run_id)
    versions.change(lambda ledger: ledger.make_current(change))


def _compare(folder: Path, title: str, table: str, files: str, sql: str) -> None:
    """`sql` has {} in place of the table, and gives rows for every day."""
    feed = table.partition(".")[0]
    home = folder / feed
    harness.check_same("the states", _states(home, feed), ["published"] * len(DAYS[feed]))
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        ours, theirs = Path(temporary, "ours.csv"), Path(temporary, "theirs.csv")
        commands = {
            "tailrace query": [*harness.TAILRACE, "query", sql.format(table), "-o", ours, "--home", home],
            "DuckDB alone": [sys.executable, PEER, home / "published" / feed, files, sql, theirs],
        }
        rows = harness.in_turns(5, commands)
        harness.check_same("the answers", ours.read_text(), theirs.read_text())
        days = {line.partition(",")[0] for line in ours.read_text().splitlines()[1:]}
        harness.check_same("the days", sorted(days), DAYS[feed])
    harness.print_table(title, rows)


def run(folder: Path, scale: float) -> None:
    first_day = f"FROM words.words WHERE partition = '{YEAR[0]}' ORDER BY count DESC"
    words = tailrace.query(first_day, home=folder / "words")
    word = next(word for word in words.word[100:] if word.isalpha())
    _compare(
        folder,
        f"A word's trend over {len(YEAR)} days of {len(words):,} distinct words",
        "words.words",
        "words.parquet",
        f"SELECT partition, count FROM {{}} WHERE word = '{word}' ORDER BY partition",
    )
    _compare(
        folder,
        f"Each service's spans and its longest, on {len(DAYS['traces'])} days"
        f" of {round(USUAL_SPANS * scale):,} spans",
        "traces.spans",
        "processed/*/all_spans.parquet",
        "SELECT partition, service, count(*) AS spans, max(latency) AS longest FROM {}"
        " GROUP BY ALL ORDER BY ALL",
    )
    _compare(
        folder,
        f"Pods and their GPUs by QoS, on {len(DAYS['pods'])} days of {round(USUAL_PODS * scale):,} pods",
        "pods.pods",
        "pods_*/pods_????.parquet",
        "SELECT partition, qos, count(*) AS pods, round(sum(gpus), 3) AS gpus FROM {}"
        " GROUP BY ALL ORDER BY ALL",
    )


if __name__ == "__main__":
    harness.main("query", prepare, run)
