"""Word counts, beside Polars and DuckDB, and token counts beside the `tokenizers` library.

The usual size is 1 GB of text as parquet. Half of it is also gzipped JSON Lines and chats, and an eighth has
its tokens counted. Set $TAILRACE_BASELINE to another release's program to time the tiny files on that too.
"""

import json
import math
import os
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness, words_features
from benchmarks.generators import words as generator

USUAL_MEGABYTES, USUAL_TINY_FILES = 1000, 20_000
JSON_FILES, MERGES = 4, 1000
DAY = "2026-03-01"
PEERS = Path(__file__).parent / "peers"
POLARS = {
    "Polars, lower-casing first": ["words_polars.py"],
    "Polars, splitting first": ["words_polars.py", "--split-first"],
}
SLOWER = {"DuckDB": ["words_duckdb.py"]}
PROFILE = [*harness.TAILRACE, "words", "profile"]


def prepare(folder: Path, scale: float) -> None:
    corpus, copies = folder / "corpus", math.ceil(scale)
    generator.write_corpus(corpus, USUAL_MEGABYTES * scale / copies)
    sources = sorted(corpus.glob("part-*.parquet"))
    for source in sources:
        for steps in range(1, copies):
            if not (target := corpus / f"rotated-{steps}-{source.name}").exists():
                generator.write_rotated(source, target, steps)
    if scale > 1:  # The larger size is there to show that memory stays bounded.
        return
    words_features.prepare(folder, scale)
    for form in ("records", "chats"):
        for source in sources[:JSON_FILES]:
            if not (target := folder / form / f"{source.stem}.jsonl.gz").exists():
                generator.write_json_lines(source, target, as_chats=form == "chats")
    if not (folder / "tiny").exists():
        generator.write_tiny_files(folder / "tiny", round(USUAL_TINY_FILES * scale))
    if not (folder / "tokenizer.json").exists():
        texts = pl.read_parquet(sources[0], n_rows=200)["contents"]
        (folder / "tokenizer.json").write_text(json.dumps(generator.train_tokenizer(texts, MERGES)))


def digest(path: Path) -> tuple[int, ...]:
    """The same for the same words with the same counts, in any order."""
    rows = pl.struct("word", pl.col("count").cast(pl.Int64)).hash()
    return pl.scan_parquet(path).select(pl.len(), rows.sum()).collect(engine="streaming").row(0)


def count_words(
    corpus: Path, out: Path, peers: dict[str, list[str]], rounds: int, *options: str
) -> tuple[list[harness.Measurement], int]:
    """The timings, and the number of distinct words. Only the closest peer takes turns with us."""
    commands = {
        name: [sys.executable, PEERS / script, corpus, out / f"{name}.parquet", *flags]
        for name, (script, *flags) in peers.items()
    }
    closest = "Polars, splitting first"
    ours = [*PROFILE, corpus, "-o", out / "ours", "--tokenizer", "kit", *options]
    rows = harness.in_turns(rounds, {"tailrace words profile": ours, closest: commands.pop(closest)})
    rows += [harness.measure(name, command) for name, command in commands.items()]
    expected = digest(out / "ours" / "words.parquet")
    for name in peers:
        harness.check_same(f"our counts and those of {name}", expected, digest(out / f"{name}.parquet"))
    return rows, expected[0]


def count_tokens(folder: Path, out: Path) -> None:
    source, tokenizer = folder / "corpus/part-00000.parquet", folder / "tokenizer.json"
    profile = [*PROFILE, source, "-o"]
    commands = {
        "tailrace words profile --count-tokens": [*profile, out / "ours", "--count-tokens", tokenizer],
        "The same profile without tokens": [*profile, out / "plain"],
        "`encode_batch`": [sys.executable, PEERS / "words_tokens.py", source, tokenizer, out / "total"],
    }
    rows = harness.in_turns(3, commands)
    total = json.loads((out / "ours/summary.json").read_text())["tokens"]
    harness.check_same("the token totals", total, int((out / "total").read_text()))
    harness.print_table(f"{total:,} tokens, by byte-level BPE", rows)


def run_tiny_files(folder: Path, out: Path) -> None:
    programs = {"tailrace run words": harness.TAILRACE}
    programs |= (
        {"The baseline release": [baseline]} if (baseline := os.environ.get("TAILRACE_BASELINE")) else {}
    )
    rows, digests = [], []
    for number, (name, program) in enumerate(programs.items()):
        home = out / f"home-{number}"
        command = [*program, "run", "words", "--home", home, "--set", "tokenizer=kit", "--input"]
        harness.measure("compiling the kernels", [*command, next((folder / "tiny").iterdir())])
        rows.append(harness.measure(name, [*command, folder / "tiny", "--partition", DAY]))
        digests.append(digest(home / "published/words" / DAY / "words.parquet"))
    harness.check_same("the two releases' counts", digests[0], digests[-1])
    harness.print_table(f"{len(os.listdir(folder / 'tiny')):,} tiny files in a workspace", rows)


def run(folder: Path, scale: float) -> None:
    corpus = folder / "corpus"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        harness.measure(
            "compiling the kernels",
            [*PROFILE, corpus / "part-00000.parquet", "-o", out / "ours", "--tokenizer", "kit"],
        )
        rows, distinct = count_words(
            corpus, out, POLARS | SLOWER if scale <= 1 else POLARS, 3 if scale <= 1 else 1
        )
        rows.append(harness.measure("Decoding only", [sys.executable, PEERS / "words_decode.py", corpus]))
        harness.print_table(
            f"{USUAL_MEGABYTES * scale / 1000:g} GB of text, {distinct:,} distinct words", rows
        )
        if scale > 1:
            return
        for form, column in (("records", "contents"), ("chats", "messages.content")):
            quicker = {"Polars, splitting first": POLARS["Polars, splitting first"]}
            rows, _ = count_words(folder / form, out, quicker, 2, "--doc-column", column)
            harness.print_table(f"Half of that text as gzipped JSON Lines: {form}", rows)
        count_tokens(folder, out)
        run_tiny_files(folder, out)
        words_features.run(folder, out, 2 if scale == 1 else 1)


if __name__ == "__main__":
    harness.main("words", prepare, run)
