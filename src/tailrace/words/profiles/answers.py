"""What `top`, `lookup` and `compare` return."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class WordCount:
    """A word or a phrase. `rank` starts at 1, and is None if it does not occur."""

    word: str
    count: int
    documents: int
    rank: int | None


@dataclass(frozen=True)
class Change:
    """A word's two counts. `log_odds` is positive if it grew more common; `z` is that in standard errors."""

    word: str
    before: int
    after: int
    log_odds: float
    z: float


@dataclass(frozen=True)
class Comparison:
    divergence: float  #: Jensen-Shannon, in bits: 0 for the same frequencies, 1 for no word in common.
    words_before: int
    words_after: int
    new_words: int
    lost_words: int
    new: list[Change]  #: The most common of the new words.
    lost: list[Change]
    shifted: list[Change]  #: Of the words in both profiles, those with the largest `z` either way.


def shorten(word: str) -> str:
    """For a chart or a table, where a very long word must not take all the room."""
    return word if len(word) <= 80 else word[:79] + "…"
