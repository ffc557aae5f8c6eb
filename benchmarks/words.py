"""Word counts, beside Polars and DuckDB, and token counts beside the `tokenizers` library.

The usual size is 1 GB of text as parquet. Half of it is also gzipped JSON Lines, chats, CSV and WET, a
quarter has its 3-grams counted, and an eighth its tokens. Set $TAILRACE_BASELINE to another release's
program to time the tiny files on that too.
"""

import json
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.generators import words as generator
from tailrace import words
from tailrace.sdk.compressed import open_decompressed
from tailrace.sdk.resources import available_threads
from tailrace.sdk.threads import map_ordered

USUAL_MEGABYTES, USUAL_TINY_FILES = 1000, 20_000
JSON_FILES, PHRASE_FILES, MERGES = 4, 2, 1000
DAY = "2026-03-01"
PEERS = Path(__file__).parent / "peers"
POLARS = {
    "Polars, lower-casing first": ["words_polars.py"],
    "Polars, splitting first": ["words_polars.py", "--split-first"],
}
SLOWER = {"DuckDB": ["words_duckdb.py"]}
PROFILE = [*harness.TAILRACE, "words", "profile"]


def prepare_corpus(folder: Path, scale: float) -> list[Path]:
    corpus, copies = folder / "corpus", math.ceil(scale)
    generator.write_corpus(corpus, USUAL_MEGABYTES * scale / copies)
    sources = sorted(corpus.glob("part-*.parquet"))

    def rotate(source: Path) -> None:
        for steps in range(1, copies):
            if not (target := corpus / f"rotated-{steps}-{source.name}").exists():
                generator.write_rotated(source, target, steps)

    list(map_ordered(rotate, sources, available_threads()))
    return sources


def prepare(folder: Path, scale: float) -> None:
    sources = prepare_corpus(folder, scale)
    if scale > 1:  # The larger size is there to show that memory stays bounded.
        return
    for form in ("records", "chats"):
        for source in sources[:JSON_FILES]:
            if not (target := folder / form / f"{source.stem}.jsonl.gz").exists():
                generator.write_json_lines(source, target, as_chats=form == "chats")
    for name, write in (("csv/half.csv", generator.write_csv), ("half.wet.gz", generator.write_wet)):
        if not (folder / name).exists():
            write(sources[:JSON_FILES], folder / name)
    if not (folder / "tiny").exists():
        generator.write_tiny_files(folder / "tiny", round(USUAL_TINY_FILES * scale))
    if not (folder / "tokenizer.json").exists():
        texts = pl.read_parquet(sources[0], n_rows=200)["contents"]
        (folder / "tokenizer.json").write_text(json.dumps(generator.train_tokenizer(texts, MERGES)))


def digest(path: Path, key: str = "word") -> tuple[int, ...]:
    """The same for the same words with the same counts, in any order."""
    rows = pl.struct(key, pl.col("count").cast(pl.Int64)).hash()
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


def count_other_formats(folder: Path, out: Path) -> None:
    quicker = {"Polars, splitting first": POLARS["Polars, splitting first"]}
    for form, column in (("records", "contents"), ("chats", "messages.content")):
        rows, _ = count_words(folder / form, out, quicker, 1, "--doc-column", column)
        harness.print_table(f"Half of that text as gzipped JSON Lines: {form}", rows)
    harness.print_table("That half as one CSV file", count_words(folder / "csv", out, quicker, 2)[0])
    with open_decompressed(folder / "half.wet.gz") as stream, (plain := out / "half.wet").open("wb") as file:
        shutil.copyfileobj(stream, file)
    commands = {
        "tailrace words profile": [*PROFILE, folder / "half.wet.gz", "-o", out / "wet", "--tokenizer", "kit"],
        "Only inflating it": [sys.executable, PEERS / "words_inflate.py", folder / "half.wet.gz"],
        "Ours, on the file already inflated": [*PROFILE, plain, "-o", out / "plain", "--tokenizer", "kit"],
    }
    rows = harness.in_turns(2, commands)
    harness.check_same(
        "the counts of CSV and WET", *(digest(out / n / "words.parquet") for n in ("ours", "wet"))
    )
    harness.print_table("That half as one gzipped WET file", rows)


def count_phrases(folder: Path, out: Path) -> None:
    sources, theirs = sorted((folder / "corpus").glob("part-*"))[:PHRASE_FILES], out / "trigrams.parquet"
    options = ["-o", out / "ours", "--tokenizer", "kit", "--ngrams", 3]
    commands = {
        "tailrace words profile --ngrams 3": [*PROFILE, *sources, *options],
        "Polars, only the 3-grams": [sys.executable, PEERS / "words_trigrams.py", theirs, *sources],
    }
    rows = harness.in_turns(1, commands)
    harness.check_same("the phrases", digest(out / "ours/ngrams.parquet", "ngram"), digest(theirs, "ngram"))
    harness.print_table("The 10,000 most common 3-grams of a quarter of that text", rows)


def count_tokens(folder: Path, out: Path) -> None:
    source, tokenizer = folder / "corpus/part-00000.parquet", folder / "tokenizer.json"
    profile = [*PROFILE, source, "-o"]
    commands = {
        "tailrace words profile --count-tokens": [*profile, out / "ours", "--count-tokens", tokenizer],
        "The same profile without tokens": [*profile, out / "plain"],
        "`encode_batch`": [sys.executable, PEERS / "words_tokens.py", source, tokenizer, out / "total"],
    }
    rows = harness.in_turns(2, commands)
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


def search_tiny_files(folder: Path, out: Path) -> None:
    command, profile = [*harness.TAILRACE, "words"], out / "tiny"
    harness.measure("profile", [*PROFILE, folder / "tiny", "-o", profile])
    word = words.top(profile, 1)[0]
    commands = {
        "tailrace words find --all": [*command, "find", profile, word.word, "--all"],
        "tailrace words duplicates": [*command, "duplicates", profile],
        "Profiling them again": [*PROFILE, folder / "tiny", "-o", out / "again"],
    }
    rows = harness.in_turns(1, commands)
    harness.check_same("the documents", word.documents, len(words.find(profile, word.word, None).documents))
    harness.print_table("Searching those files", rows)


def run(folder: Path, scale: float) -> None:
    corpus = folder / "corpus"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        harness.measure(
            "compiling the kernels",
            [*PROFILE, corpus / "part-00000.parquet", "-o", out / "ours", "--tokenizer", "kit"],
        )
        rows, distinct = count_words(
            corpus, out, POLARS | SLOWER if scale <= 1 else POLARS, 2 if scale <= 1 else 1
        )
        rows.append(harness.measure("Decoding only", [sys.executable, PEERS / "words_decode.py", corpus]))
        harness.print_table(
            f"{USUAL_MEGABYTES * scale / 1000:g} GB of text, {distinct:,} distinct words", rows
        )
        if scale > 1:
            return
        count_other_formats(folder, out)
        count_phrases(folder, out)
        count_tokens(folder, out)
        run_tiny_files(folder, out)
        search_tiny_files(folder, out)


if __name__ == "__main__":
    harness.main("words", prepare, run)
