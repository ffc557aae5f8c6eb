"""Exact word counts with Polars' streaming engine: words_polars.py CORPUS OUT.parquet [--split-first]"""

import sys
from pathlib import Path

import polars as pl
from words_rule import OTHER_SPACES, PUNCTUATION

corpus, target, *flags = sys.argv[1:]
replacements = dict.fromkeys(PUNCTUATION, "") | dict.fromkeys(OTHER_SPACES, " ")
text = pl.col("word")
words = text.str.to_lowercase().str.replace_many(replacements).str.split(" ")
if any(Path(corpus).glob("*.parquet")):
    documents = pl.scan_parquet(f"{corpus}/*.parquet").select(word="contents")
elif any(Path(corpus).glob("*.csv")):
    documents = pl.scan_csv(f"{corpus}/*.csv").select(word="contents")
elif Path(corpus).name == "chats":
    chats = pl.scan_ndjson(
        f"{corpus}/*.jsonl.gz", schema={"messages": pl.List(pl.Struct({"content": pl.String}))}
    )
    documents = chats.explode("messages").select(word=pl.col("messages").struct.field("content"))
else:
    documents = pl.scan_ndjson(f"{corpus}/*.jsonl.gz", schema={"contents": pl.String}).select(word="contents")
if "--split-first" in flags:  # Count the pieces between spaces, and apply the rule to the distinct ones only.
    pieces = documents.select(text.str.split(" ")).explode("word").group_by("word").len("count")
    counts = pieces.select(words, "count").explode("word").group_by("word").sum()
else:
    counts = documents.select(words).explode("word").group_by("word").len("count")
counts.filter(text != "").sink_parquet(target, engine="streaming")
