"""The most common 3-grams, exactly, with Polars: words_trigrams.py OUT.parquet CORPUS.parquet..."""

import sys

import polars as pl
from words_rule import OTHER_SPACES, PUNCTUATION

target, *sources = sys.argv[1:]
replacements = dict.fromkeys(PUNCTUATION, "") | dict.fromkeys(OTHER_SPACES, " ")
word, document = pl.col("word"), pl.col("document")
split = pl.col("contents").str.to_lowercase().str.replace_many(replacements).str.split(" ")
documents = pl.scan_parquet(sources).select(word=split).with_row_index("document")
words = documents.explode("word").filter(word != "")
phrase = pl.concat_str(word.shift(2), word.shift(1), word, separator=" ")
phrases = words.select(ngram=phrase, is_whole=document == document.shift(2)).filter("is_whole")
best = phrases.group_by("ngram").len("count").top_k(10_000, by=["count", "ngram"], reverse=[False, True])
best.sink_parquet(target, engine="streaming")
