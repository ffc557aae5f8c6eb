"""Queries over many days of words, traces and pods, each beside the same query in DuckDB alone.

The usual day is 30 MB of text, 100,000 spans, or 20,000 pods in two lists.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import tailrace
from benchmarks import harness
from benchmarks.generators.days import repeat_day
from benchmarks.generators.pods import write_nodes, write_pods
from benchmarks.generators.traces import make_spans, write_csv
from benchmarks.generators.words import write_corpus
from tailrace.config.workspace import Workspace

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
        workspace = Workspace(home)
        for number, day in enumerate(days):
            landed = home / "landing" / feed / day
            if number < REAL_DAYS:
                landed.mkdir(parents=True)
                WRITERS[feed](landed, scale, number)
                tailrace.run(feed, day, options={"accept": "all"}, home=home)
            else:
                repeat_day(workspace, feed, days[number % REAL_DAYS], day, landed)


def _states(home: Path, feed: str) -> list[str]:
    return [day["state"] for day in tailrace.status(feed, home=home)]


def _compare(folder: Path, scale: float, title: str, table: str, files: str, sql: str) -> None:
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
        rows = harness.in_turns(5 if scale >= 1 else 1, commands)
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
        scale,
        f"A word's trend over {len(YEAR)} days of {len(words):,} distinct words",
        "words.words",
        "words.parquet",
        f"SELECT partition, count FROM {{}} WHERE word = '{word}' ORDER BY partition",
    )
    _compare(
        folder,
        scale,
        f"Each service's spans and its longest, on {len(DAYS['traces'])} days"
        f" of {round(USUAL_SPANS * scale):,} spans",
        "traces.spans",
        "processed/*/all_spans.parquet",
        "SELECT partition, service, count(*) AS spans, max(latency) AS longest FROM {}"
        " GROUP BY ALL ORDER BY ALL",
    )
    _compare(
        folder,
        scale,
        f"Pods and their GPUs by QoS, on {len(DAYS['pods'])} days of {round(USUAL_PODS * scale):,} pods",
        "pods.pods",
        "pods_*/pods_????.parquet",
        "SELECT partition, qos, count(*) AS pods, round(sum(gpus), 3) AS gpus FROM {}"
        " GROUP BY ALL ORDER BY ALL",
    )


if __name__ == "__main__":
    harness.main("query", prepare, run)
