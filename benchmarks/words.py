"""Word counts, beside Polars, DuckDB, plain Python and bare decoding. The usual size is 1 GB of text."""

import math
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.generators.words import write_corpus, write_rotated

USUAL_MEGABYTES = 1000
PEERS = Path(__file__).parent / "peers"
POLARS = {
    "Polars, lower-casing first": ["words_polars.py"],
    "Polars, splitting first": ["words_polars.py", "--split-first"],
}
SLOWER = {"DuckDB": ["words_duckdb.py"], "`collections.Counter`": ["words_counter.py"]}


def prepare(folder: Path, scale: float) -> None:
    corpus, copies = folder / "corpus", math.ceil(scale)
    write_corpus(corpus, USUAL_MEGABYTES * scale / copies)
    for source in sorted(corpus.glob("part-*.parquet")):
        for steps in range(1, copies):
            if not (target := corpus / f"rotated-{steps}-{source.name}").exists():
                write_rotated(source, target, steps)


def digest(path: Path) -> tuple[int, ...]:
    """The same for the same words with the same counts, in any order."""
    rows = pl.struct("word", pl.col("count").cast(pl.Int64)).hash()
    return pl.scan_parquet(path).select(pl.len(), rows.sum()).collect(engine="streaming").row(0)


def run(folder: Path, scale: float) -> None:
    corpus = folder / "corpus"
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        profile = [*harness.TAILRACE, "words", "profile", "-o", out / "ours"]
        harness.measure("compiling the kernels", [*profile, harness.ROOT / "include/samples/words/day-1"])
        peers = POLARS | SLOWER if scale <= 1 else POLARS
        commands = {
            name: [sys.executable, PEERS / script, corpus, out / f"{name}.parquet", *flags]
            for name, (script, *flags) in peers.items()
        }
        close = {"tailrace words profile": [*profile, corpus]} | {name: commands[name] for name in POLARS}
        rows = harness.in_turns(3 if scale <= 1 else 1, close)
        rows += [harness.measure(name, commands[name]) for name in peers if name in SLOWER]
        ours = digest(out / "ours" / "words.parquet")
        for name in peers:
            harness.check_same(f"our counts and those of {name}", ours, digest(out / f"{name}.parquet"))
        rows.append(harness.measure("Decoding only", [sys.executable, PEERS / "words_decode.py", corpus]))
    harness.print_table(f"{USUAL_MEGABYTES * scale / 1000:g} GB of text, {ours[0]:,} distinct words", rows)


if __name__ == "__main__":
    harness.main("words", prepare, run)
