"""Exact word profiles of text corpora."""

from tailrace.words.api import compare, lookup, merge, profile, top
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Change, Comparison, WordCount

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
