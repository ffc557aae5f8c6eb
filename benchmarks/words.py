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
# Name: (script and flags, the largest scale at which it runs).
COUNTERS = {
    "Polars, splitting first": (["words_polars.py", "--split-first"], math.inf),
    "Polars, lower-casing first": (["words_polars.py"], 1),
    "DuckDB": (["words_duckdb.py"], 1),
    "`collections.Counter`": (["words_counter.py"], 1),
}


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
        rows = [harness.measure("tailrace words profile", [*profile, corpus], 2 if scale <= 1 else 1)]
        ours = digest(out / "ours" / "words.parquet")
        for name, ((script, *flags), largest) in COUNTERS.items():
            if scale <= largest:
                command = [sys.executable, PEERS / script, corpus, out / "peer.parquet", *flags]
                rows.append(harness.measure(name, command, 2 if scale <= 1 and flags else 1))
                harness.check_same(f"our counts and those of {name}", ours, digest(out / "peer.parquet"))
        rows.append(harness.measure("Decoding only", [sys.executable, PEERS / "words_decode.py", corpus]))
    harness.print_table(f"{USUAL_MEGABYTES * scale / 1000:g} GB of text, {ours[0]:,} distinct words", rows)


if __name__ == "__main__":
    harness.main("words", prepare, run)
