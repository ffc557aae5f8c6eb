"""The other words commands: tokenizers, leaks, searching, threads, a workspace, near-duplicates and sums."""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.generators import words as generator
from benchmarks.words import DAY, prepare_corpus
from tailrace import words

CHINESE_MEGABYTES, QUESTIONS, DAYS, DAY_MEGABYTES = 100, 20_000, 30, 100
COMMON_WORD, MEMBERS = "te", 10_000
PEERS = Path(__file__).parent / "peers"
WORDS = [*harness.TAILRACE, "words"]


def prepare(folder: Path, scale: float) -> None:
    sources = prepare_corpus(folder, scale)
    if not (folder / "chinese").exists():
        generator.write_chinese(folder / "chinese", CHINESE_MEGABYTES * scale)
    if not (folder / "copies.parquet").exists():
        generator.write_near_copies(sources[:2], folder / "copies.parquet")
    if not (folder / "planted").exists():
        planted = generator.write_questions(
            sources[0], folder / "test.jsonl", max(200, round(QUESTIONS * scale))
        )
        (folder / "planted").write_text(str(planted))
    generator.write_corpus(folder / "month", DAYS * DAY_MEGABYTES * scale, DAYS, seed=1)
    for source in (folder / "month").glob("*.parquet"):
        if not (folder / "days" / source.stem).exists():
            words.profile(source, folder / "days" / source.stem)


def figure(profile: Path, name: str) -> int:
    return int(json.loads((profile / "summary.json").read_text())[name])


def split_and_search(folder: Path, out: Path) -> None:
    profile = [*WORDS, "profile", folder / "corpus", "-o"]
    in_workspace = [*harness.TAILRACE, "run", "words", "--home", out / "home", "--partition", DAY]
    commands = {
        "tailrace words profile": [*profile, out / "plain"],
        "With `--tokenizer kit`": [*profile, out / "kit", "--tokenizer", "kit"],
        "With `--test-sets`": [*profile, out / "leaks", "--test-sets", folder / "test.jsonl"],
        "On one thread": [*profile, out / "one", "--threads", 1],
        "tailrace run words": [*in_workspace, "--input", folder / "corpus"],
        f"tailrace words find --all {COMMON_WORD}": [*WORDS, "find", out / "plain", COMMON_WORD, "--all"],
    }
    rows = harness.in_turns(1, commands)
    planted = int((folder / "planted").read_text())
    harness.check_same("the leaks planted and found", planted, figure(out / "leaks", "leaked_documents"))
    tables = [
        (path / "words.parquet").read_bytes() for path in (out / "plain", out / "home/published/words" / DAY)
    ]
    harness.check_same("the words of the command and of the workspace", *tables)
    holders = words.lookup(out / "plain", COMMON_WORD)[0].documents
    harness.check_same(
        "the documents counted and found",
        holders,
        len(words.find(out / "plain", COMMON_WORD, None).documents),
    )
    harness.print_table(
        f"The default tokenizer; {holders:,} documents have the word that is searched for", rows
    )


def split_chinese(folder: Path, out: Path) -> None:
    commands = {
        "tailrace words profile": [*WORDS, "profile", folder / "chinese", "-o", out / "chinese"],
        "Only splitting, with icu4py": [
            sys.executable,
            PEERS / "words_icu.py",
            folder / "chinese",
            out / "icu",
        ],
    }
    rows = harness.in_turns(1, commands)
    harness.check_same("the totals", figure(out / "chinese", "words"), int((out / "icu").read_text()))
    harness.print_table("Chinese", rows)


def find_near_duplicates(folder: Path, out: Path) -> None:
    source, rensa = folder / "copies.parquet", [sys.executable, PEERS / "words_rensa.py"]
    commands = {
        "tailrace words profile --near-duplicates": [
            *WORDS,
            "profile",
            source,
            "-o",
            out / "near",
            "--near-duplicates",
            0.8,
        ],
        "rensa, on shingles that Polars hashed": [*rensa, source, out / "polars", "--polars"],
    }
    rows = harness.in_turns(1, commands)
    rows.append(harness.measure("rensa, on shingles from Python", [*rensa, source, out / "python"]))
    ours = figure(out / "near", "near_duplicate_documents")
    for theirs in (int((out / name).read_text()) for name in ("polars", "python")):
        # Signatures are estimates, and each side has its own rule for words.
        harness.check_same(
            "the near-duplicates", ours, ours if abs(ours - theirs) <= 2 + ours / 50 else theirs
        )
    harness.print_table(f"{ours:,} near-duplicates in {figure(out / 'near', 'documents'):,} documents", rows)


def add_up_a_month(folder: Path, out: Path) -> None:
    days = sorted((folder / "days").iterdir())
    commands = {
        "tailrace words merge": [*WORDS, "merge", *days, "-o", out / "added"],
        "Counting the month again": [*WORDS, "profile", folder / "month", "-o", out / "counted"],
    }
    rows = harness.in_turns(1, commands)
    tables = [(out / name / "words.parquet").read_bytes() for name in ("added", "counted")]
    harness.check_same("the two months' words", *tables)
    harness.print_table(f"A month of {figure(out / 'added', 'distinct_words'):,} distinct words", rows)


def read_an_archive(folder: Path, out: Path) -> None:
    """Small members, as OpenWebText has them."""
    (out / "pages").mkdir()
    pages = pl.read_parquet(folder / "corpus/part-00000.parquet", n_rows=MEMBERS)["contents"]
    for number, page in enumerate(pages):
        (out / f"pages/{number:05}.txt").write_text(page)
    archive = shutil.make_archive(str(out / "pages"), "tar", out / "pages")
    profile = [*WORDS, "profile", "--text-document", "file", "-o"]
    commands = {
        "tailrace words profile": [*profile, out / "packed", archive],
        "The same files, unpacked already": [*profile, out / "unpacked", out / "pages"],
        "tailrace words clean": [*WORDS, "clean", out / "packed", "-o", out / "cleaned"],
    }
    rows = harness.in_turns(1, commands)
    tables = [(out / name / "words.parquet").read_bytes() for name in ("packed", "unpacked")]
    harness.check_same("the words of the archive and of its files", *tables)
    harness.print_table(f"A tar archive of {len(pages):,} pages", rows)


def share_two_corpora(folder: Path, out: Path) -> None:
    """They have a file in common. The floor under any search is to read and split both."""
    files = sorted((folder / "corpus").glob("part-*.parquet"))[:3]
    for name, some in {"first": files[:2], "second": files[1:]}.items():
        words.profile(some, out / name)
    commands = {
        "tailrace words shared": [*WORDS, "shared", out / "first", out / "second"],
        "Only profiling the three files": [*WORDS, "profile", *files, "-o", out / "three"],
    }
    rows = harness.in_turns(1, commands)
    found, equal = (words.shared(out / "first", out / "second", 1, exact=exact) for exact in (False, True))
    harness.check_same("the copies", equal.first_documents, min(equal.first_documents, found.first_documents))
    harness.print_table(f"{found.first_documents:,} documents of one corpus in another", rows)


def use_two_cores(folder: Path, out: Path) -> None:
    """Two processes share no GIL and wait for no merge, so they show what the machine allows."""
    profile = [*WORDS, "profile", folder / "corpus", "--threads"]
    first, second = (shlex.join(map(str, [*profile, 1, "-o", out / name])) for name in ("a", "b"))
    commands = {
        "Two threads": [*profile, 2, "-o", out / "two"],
        "One thread": [*profile, 1, "-o", out / "one"],
        "Twice the work, in two processes of one thread": ["sh", "-c", f"{first} & {second} && wait $!"],
    }
    two, one, both = rows = harness.in_turns(2, commands)
    harness.check_same("the words", *((out / name / "words.parquet").read_bytes() for name in ("two", "a")))
    harness.print_table(
        f"Threads gain {one.seconds / two.seconds:.2f}, and processes {2 * one.seconds / both.seconds:.2f}",
        rows,
    )


def run(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as out:
        for compare in (split_and_search, split_chinese, find_near_duplicates, add_up_a_month):
            compare(folder, Path(out))
        for compare in (read_an_archive, share_two_corpora, use_two_cores):
            compare(folder, Path(out))


if __name__ == "__main__":
    harness.main("words", prepare, run, scales=[1])
