"""The tokenizers library's own batch call, on all cores: words_tokens.py IN.parquet TOKENIZER.json OUT"""

import sys
from pathlib import Path

import pyarrow.parquet as pq
from tokenizers import Tokenizer

source, tokenizer, target = sys.argv[1:]
encoder = Tokenizer.from_file(tokenizer).compile()
total = 0
for batch in pq.ParquetFile(source).iter_batches(4096, columns=["contents"]):
    total += sum(map(len, encoder.encode_batch(batch["contents"].to_pylist(), add_special_tokens=False)))
Path(target).write_text(str(total))
