"""The most common 3-grams, exactly, with Polars: words_trigrams.py OUT.parquet CORPUS.parquet..."""

import sys

import polars as pl
from words_rule import OTHER_SPACES, PUNCTUATION

target, *sources = sys.argv[1:]
replacements = dict.fromkeys(PUNCTUATION, "") | dict.fromkeys(OTHER_SPACES, " ")
word, document = pl.col("word"), pl.col("document")
split = pl.col("contents").str.to_lowercase().str.replace_many(replacements).str.split(" ")
documents = pl.scan_parquet(sources).select(word=split).with_row_index("document")
words = documents.explode("word").filter(word != "").with_columns(word.cast(pl.Categorical))
# Grouping by three codes is several times as fast as grouping by the joined text.
words = words.collect(engine="streaming")
phrases = words.select(a=word.shift(2), b=word.shift(1), c=word, is_whole=document == document.shift(2))
counts = phrases.lazy().filter("is_whole").group_by("a", "b", "c").len("count").collect(engine="streaming")
best = counts.filter(pl.col("count") >= counts["count"].top_k(10_000).min())
best = best.select("count", ngram=pl.concat_str(pl.col("a", "b", "c").cast(pl.String), separator=" "))
best.top_k(10_000, by=["count", "ngram"], reverse=[False, True]).write_parquet(target)
