"""`tailrace status` on five years of days beside unrelated folders, and a small day beside its
direct command.
"""

import os
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import tailrace
from benchmarks.generators.days import repeat_day
from benchmarks.harness import ROOT, TAILRACE, check_same, in_turns, main, print_table
from tailrace.config.workspace import Workspace

_FIRST_DAY = date(2021, 1, 1)
_DIRECT = {
    "pods": ["pods", "convert", "{input}", "-o", "{output}"],
    "words": ["words", "profile", "{input}", "-o", "{output}", "--group-column", "language"],
    "traces": ["traces", "preprocess", "-i", "{input}", "-o", "{output}"],
}


def _days(scale: float) -> list[date]:
    return [_FIRST_DAY + timedelta(days=number) for number in range(round(1826 * scale))]


def prepare(folder: Path, scale: float) -> None:
    if (folder / "ready").exists():
        return
    home, tree = folder / "home", folder / "crawl"
    if not home.exists():
        tailrace.new("shout", home=home)
    pattern = f"{tree}/{{date:%Y/%m/%d}}/news-*.txt"
    (home / "tailrace.yaml").write_text(f"feeds: {{news: {{pipeline: shout, input: '{pattern}'}}}}\n")
    (first := tree / f"{_FIRST_DAY:%Y/%m/%d}").mkdir(parents=True, exist_ok=True)
    (first / "news-1.txt").write_text(f"The news of {_FIRST_DAY}.\n")
    tailrace.run("news", str(_FIRST_DAY), home=home)
    workspace = Workspace(home)
    for day in (day for day in _days(scale) if not (home / "published" / "news" / str(day)).exists()):
        repeat_day(workspace, "news", str(_FIRST_DAY), str(day), tree / f"{day:%Y/%m/%d}")
    for number in range(round(100_000 * scale)):
        unrelated = folder / "unrelated" / ("images" if number % 2 else "logs") / str(number % 100)
        unrelated.mkdir(parents=True, exist_ok=True)
        (unrelated / f"{number}.txt").touch()
    (folder / "ready").touch()


def _status(folder: Path, scale: float) -> None:
    command = [*TAILRACE, "status", "news", "--home", folder / "home"]
    states = [day["state"] for day in tailrace.status("news", home=folder / "home")]
    check_same("the states", states, ["published"] * len(_days(scale)))
    (alone,) = in_turns(3, {"The same, with no unrelated files": command})
    places = {"images": folder / "crawl", "logs": folder / "crawl" / str(_FIRST_DAY.year)}
    for name, place in places.items():
        os.rename(folder / "unrelated" / name, place / name)
    try:
        walk = [
            sys.executable,
            "-c",
            "import os, sys; [os.stat(f'{d}/{n}') for d, _, ns in os.walk(sys.argv[1]) for n in ns]",
        ]
        beside, walking = in_turns(
            3, {"tailrace status": command, "Only walking the tree": [*walk, folder / "crawl"]}
        )
    finally:
        for name, place in places.items():
            os.rename(place / name, folder / "unrelated" / name)
    print_table(
        f"{len(states):,} published days, beside {round(100_000 * scale):,} unrelated files",
        [beside, alone, walking],
    )


def _small_day(folder: Path, pipeline: str) -> None:
    source, output, home = folder / "small" / pipeline, folder / "small" / "out", folder / "small" / "home"
    shutil.rmtree(folder / "small", ignore_errors=True)
    shutil.copytree(
        ROOT / "include" / "samples" / pipeline / "day-1",
        source,
        ignore=shutil.ignore_patterns("options.yaml"),
    )
    direct = [word.format(input=source, output=output) for word in _DIRECT[pipeline]]
    options = ["--set", "group_column=language"] if pipeline == "words" else []
    run = [
        *TAILRACE,
        "run",
        pipeline,
        "--partition",
        "day",
        "--input",
        source,
        "--force",
        "--home",
        home,
        *options,
    ]
    # With no cache, or words would not count again.
    afresh = ["sh", "-c", 'rm -rf "$0/cache"; exec "$@"', home, *run]
    rows = in_turns(5, {"The direct command": [*TAILRACE, *direct], "tailrace run": afresh})
    published = tailrace.path(pipeline, "day", home=home)
    sizes = {
        p.relative_to(output): p.stat().st_size
        for p in output.rglob("*")
        if p.is_file() and p.suffix != ".json"
    }
    check_same("the files", sizes, {name: (published / name).stat().st_size for name in sizes})
    print_table(f"A small day of {pipeline}", rows)


def run(folder: Path, scale: float) -> None:
    _status(folder, scale)
    for pipeline in _DIRECT:
        _small_day(folder, pipeline)


if __name__ == "__main__":
    main("feeds", prepare, run, scales=[1])
