"""Exact word profiles of text corpora."""

from tailrace.words.answers import Change, Comparison, WordCount
from tailrace.words.api import compare, lookup, merge, profile, top
from tailrace.words.options import WordsOptions

__all__ = [
    "Change",
    "Comparison",
    "WordCount",
    "WordsOptions",
    "compare",
    "lookup",
    "merge",
    "profile",
    "top",
]
