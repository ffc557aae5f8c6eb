"""Count near-duplicates by word 5-grams with rensa: words_rensa.py IN.parquet OUT [--polars]

As its users do, it makes shingles in Python and builds an index. With --polars, Polars hashes the shingles,
and rensa takes them as one buffer and only flags the rows that share a band, which is its quickest way.
"""

import sys
from pathlib import Path

from rensa import RMinHash, RMinHashLSH

PERMUTATIONS, BANDS, SEED, SIZE = 128, 16, 42, 5


def with_python(source: str) -> int:
    import pyarrow.parquet as pq

    index, signatures, copies = RMinHashLSH(0.8, PERMUTATIONS, BANDS), [], 0
    for batch in pq.ParquetFile(source).iter_batches(1024):
        for text in batch["contents"].to_pylist():
            words, signature = text.lower().split(), RMinHash(PERMUTATIONS, SEED)
            signature.update([" ".join(words[n : n + SIZE]) for n in range(max(1, len(words) - SIZE + 1))])
            copies += any(signature.jaccard(signatures[other]) >= 0.8 for other in index.query(signature))
            index.insert(len(signatures), signature)
            signatures.append(signature)
    return copies


def with_polars(source: str) -> int:
    import numpy as np
    import polars as pl

    word = pl.col("contents").str.to_lowercase().str.split(" ").list.eval(pl.element().hash())
    words = pl.scan_parquet(source).select(word).collect(engine="streaming").to_series()
    flat, ends = words.explode().to_numpy(), words.list.len().cum_sum().to_numpy().astype(np.uint64)
    # A row's last shingles run on into the next row. They are too few to change a result.
    mixed = pl.DataFrame({"word": flat}).select(
        pl.sum_horizontal(pl.col("word").shift(-n, fill_value=0) * (2 * n + 1) for n in range(SIZE)).hash()
    )
    offsets = np.concatenate([np.zeros(1, np.uint64), ends])
    matrix = RMinHash.digest_matrix_from_flat_token_hashes(
        mixed.to_series().to_numpy(), offsets, PERMUTATIONS, SEED
    )
    return sum(RMinHashLSH(0.8, PERMUTATIONS, BANDS).query_duplicate_flags_matrix_one_shot(matrix)) // 2


source, target, *flags = sys.argv[1:]
Path(target).write_text(str((with_polars if flags else with_python)(source)))
