"""Exact word profiles of text corpora."""

# The function `clean` hides the package of that name, so import from that with `from`.
from tailrace.words.api import clean, compare, duplicates, find, lookup, merge, profile, shared, top
from tailrace.words.clean.pipeline import CleanOptions
from tailrace.words.finding.results import Copies, Document, Duplicates, Matches, Overlap, SharedText
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Change, Comparison, GroupDrift, WordCount

__all__ = [
    "Change",
    "CleanOptions",
    "Comparison",
    "Copies",
    "Document",
    "Duplicates",
    "GroupDrift",
    "Matches",
    "Overlap",
    "SharedText",
    "WordCount",
    "WordsOptions",
    "clean",
    "compare",
    "duplicates",
    "find",
    "lookup",
    "merge",
    "profile",
    "shared",
    "top",
]
