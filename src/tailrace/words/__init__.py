"""Exact word profiles of text corpora."""

from tailrace.words.api import compare, duplicates, find, lookup, merge, profile, shared, top
from tailrace.words.finding.results import Copies, Document, Duplicates, Matches, Overlap, SharedText
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Change, Comparison, WordCount

__all__ = [
    "Change",
    "Comparison",
    "Copies",
    "Document",
    "Duplicates",
    "Matches",
    "Overlap",
    "SharedText",
    "WordCount",
    "WordsOptions",
    "compare",
    "duplicates",
    "find",
    "lookup",
    "merge",
    "profile",
    "shared",
    "top",
]
