"""`tailrace run` on large input beside the direct command, and `per_file` beside a plain loop.

The inputs are those of the parts' own benchmarks. `benchmarks.traces` times its second day itself.
"""

import shutil
import sys
from pathlib import Path

import tailrace
from benchmarks import pods, words
from benchmarks.harness import TAILRACE, check_same, folder_of, in_turns, main, print_table
from tailrace.sdk.storage.locations import checksum, list_files

USUAL_TINY_FILES = 5_000
DAY = "2026-03-02"
PLAIN_LOOP = Path(__file__).parent / "peers" / "plain_loop.py"


def prepare(folder: Path, scale: float) -> None:
    for name, part in {"pods": pods, "words": words}.items():
        part.prepare(folder_of(name, folder, scale), scale)
    (folder / "tiny").mkdir(exist_ok=True)
    for number in range(round(USUAL_TINY_FILES * scale)):
        if not (file := folder / "tiny" / f"{number}.txt").exists():
            file.write_text(f"The note with the number {number}.\n")


def _land(home: Path, feed: str, day: str, files: dict[str, Path]) -> Path:
    (folder := home / "landing" / feed / day).mkdir(parents=True)
    for name, file in files.items():
        (folder / name).hardlink_to(file)
    return folder


def _compare(title: str, folder: Path, feed: str, peer: tuple[str, list[object]], rounds: int = 3) -> None:
    """Each turn starts from a copy of the workspace `before`, and with no output folder."""
    home, out = folder / "home", folder / "out"

    def reset() -> None:
        for target in (home, out):
            shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder / "before", home, symlinks=True, copy_function=_link_inputs)

    def files(root: Path) -> dict[str, str]:
        return {f.name: checksum(f.path) for f in list_files(root) if not f.name.endswith((".json", ".html"))}

    run = [*TAILRACE, "run", feed, "--partition", DAY, "--home", home]
    turns = []
    for _ in range(rounds):
        reset()
        turns.append(in_turns(1, {peer[0]: peer[1], "`tailrace run`": run}))
    ours, theirs = files(tailrace.path(feed, DAY, home=home)), files(out)
    check_same("The files", {name: ours.get(name) for name in theirs}, theirs)
    print_table(title, [min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True)])
    for target in (home, out, folder / "before"):
        shutil.rmtree(target)


def _link_inputs(source: str, target: str) -> None:
    if "/landing/" in source:
        Path(target).hardlink_to(source)
    else:
        shutil.copy2(source, target)


def _new_workspace(folder: Path) -> Path:
    shutil.rmtree(folder / "before", ignore_errors=True)
    return folder / "before"


def time_per_file(folder: Path) -> None:
    tailrace.new("shout", home=(home := _new_workspace(folder)))
    source = _land(home, "shout", DAY, {file.name: file for file in (folder / "tiny").iterdir()})
    peer = "A plain loop that syncs each file", [sys.executable, PLAIN_LOOP, source, folder / "out"]
    _compare(f"`per_file` on {len(list(source.iterdir())):,} tiny files", folder, "shout", peer)


def _direct(*arguments: object) -> tuple[str, list[object]]:
    return "The direct command", [*TAILRACE, *arguments]


def time_words(folder: Path, scale: float) -> None:
    corpus = {file.name: file for file in (folder_of("words", folder, scale) / "corpus").glob("*.parquet")}
    source = _land(_new_workspace(folder), "words", DAY, corpus)
    _compare("Words", folder, "words", _direct("words", "profile", source, "-o", folder / "out"), rounds=2)


def time_pods(folder: Path, scale: float) -> None:
    lists = {name: folder_of("pods", folder, scale) / name for name in ("sacct.txt", "sinfo.txt")}
    source = _land(_new_workspace(folder), "pods", DAY, lists)
    _compare("Pods", folder, "pods", _direct("pods", "convert", source, "-o", folder / "out"), rounds=2)


def run(folder: Path, scale: float) -> None:
    time_per_file(folder)
    for time_one in (time_words, time_pods):
        time_one(folder, scale)


if __name__ == "__main__":
    main("runs", prepare, run, scales=[1])
