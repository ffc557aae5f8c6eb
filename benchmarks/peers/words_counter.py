"""Exact word counts in plain Python: words_counter.py CORPUS OUT.parquet"""

import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from words_rule import PUNCTUATION

corpus, target = sys.argv[1:]
counts = Counter()
punctuation = PUNCTUATION.encode()
for path in sorted(Path(corpus).glob("*.parquet")):
    for batch in pq.ParquetFile(path).iter_batches(1024, columns=["contents"]):
        for text in batch["contents"].to_pylist():
            # Deleting from bytes is several times faster than str.translate on text beyond ASCII.
            counts.update(text.lower().encode().translate(None, punctuation).decode().split())
pq.write_table(pa.table({"word": list(counts), "count": list(counts.values())}), target)
