"""A word's trend over a year, beside the same query by hand in DuckDB. The usual day is 30 MB of text."""

import json
import os
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import tailrace
from benchmarks import harness
from benchmarks.generators.words import write_corpus

USUAL_MEGABYTES = 30
DAYS = [str(date(2025, 1, 1) + timedelta(number)) for number in range(365)]
REAL_DAYS = 3
PEER = Path(__file__).parent / "peers" / "query_duckdb.py"


def prepare(folder: Path, scale: float) -> None:
    """Runs a few days. The rest of the year repeats their files, each day with a manifest of its own."""
    home = folder / "home"
    published = home / "published" / "words"
    for number, day in enumerate(DAYS):
        if (published / day).exists():
            continue
        if number < REAL_DAYS:
            write_corpus(folder / day, USUAL_MEGABYTES * scale, files=1, seed=number)
            tailrace.run("words", day, input=folder / day, home=home)
            continue
        source = (published / DAYS[number % REAL_DAYS]).resolve()
        version = published / ".versions" / day / source.name
        shutil.copytree(
            source, version, copy_function=os.link, ignore=shutil.ignore_patterns("manifest.json")
        )
        manifest = json.loads((source / "manifest.json").read_text()) | {"partition": day}
        (version / "manifest.json").write_text(json.dumps(manifest, indent=1))
        (published / day).symlink_to(version.relative_to(published))


def run(folder: Path, scale: float) -> None:
    home = folder / "home"
    words = tailrace.query(f"FROM words.words WHERE partition = '{DAYS[0]}' ORDER BY count DESC", home=home)
    word = next(word for word in words.word[100:] if word.isalpha())
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        ours, theirs = Path(temporary, "ours.csv"), Path(temporary, "theirs.csv")
        sql = f"SELECT partition, count FROM words.words WHERE word = '{word}' ORDER BY partition"
        commands = {
            "tailrace query": [*harness.TAILRACE, "query", sql, "-o", ours, "--home", home],
            "DuckDB by hand": [sys.executable, PEER, home / "published" / "words", word, theirs],
        }
        rows = harness.in_turns(5, commands)
        harness.check_same("the trends", ours.read_text(), theirs.read_text())
        harness.check_same("the days", len(ours.read_text().splitlines()) - 1, len(DAYS))
    harness.print_table(f"A word's trend over {len(DAYS)} days of {len(words):,} distinct words", rows)


if __name__ == "__main__":
    harness.main("query", prepare, run)
