"""The floor: decode the text column on all cores, and count nothing: words_decode.py CORPUS"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq


def decode(path: Path) -> None:
    for _ in pq.ParquetFile(path).iter_batches(1024, columns=["contents"], use_threads=False):
        pass


with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(decode, sorted(Path(sys.argv[1]).glob("*.parquet"))))
