"""What `top`, `lookup` and `compare` return."""

from __future__ import annotations

from dataclasses import dataclass, field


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
class GroupDrift:
    """A group that has vanished has no `documents_after`, and a new one no `documents_before`."""

    group: str | None
    divergence: float
    documents_before: int
    documents_after: int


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
    #: If both have the same group column. Vanished groups come first, and then the others by divergence.
    groups: list[GroupDrift] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def shorten(word: str) -> str:
    """For a chart or a table, where a very long word must not take all the room."""
    return word if len(word) <= 80 else word[:79] + "…"


def group_name(group: str | None) -> str:
    return "(null)" if group is None else shorten(group) or "(empty)"
