"""Only split text with icu4py, in a process for each core, as it holds the GIL: words_icu.py CORPUS OUT"""

import sys
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq
from icu4py.breakers import WordBreaker


def count_words(path: Path) -> int:
    total = 0
    for batch in pq.ParquetFile(path).iter_batches(1024, use_threads=False):
        for text in batch["contents"].to_pylist():
            total += len(list(WordBreaker(text, "").segments())) - text.count("，") - text.count("。")
    return total


with get_context("fork").Pool() as pool:
    Path(sys.argv[2]).write_text(str(sum(pool.map(count_words, Path(sys.argv[1]).glob("*.parquet")))))
