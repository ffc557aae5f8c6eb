"""Answers from a stored profile's tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk import UsageError
from tailrace.sdk.errors import shown
from tailrace.words.profiles.answers import WordCount
from tailrace.words.profiles.summary import Profile
from tailrace.words.profiles.tables import read_batches
from tailrace.words.text.strings import Strings
from tailrace.words.text.tokenizer import tokenize


def _ranked(profile: Profile, group: str | None, *, ngrams: bool = False) -> Iterator[pa.RecordBatch]:
    """Batches of word, count and documents, the most common first."""
    if ngrams and group is not None:
        raise UsageError("phrases are not counted by group. Ask for one or the other.")
    if ngrams and not profile.summary.ngrams:
        raise UsageError(f"{profile.folder}: this profile has no phrases. Make it with --ngrams N.")
    if group is None:
        yield from read_batches(profile.folder, "ngrams" if ngrams else "words", profile.summary)
        return
    if not profile.summary.group_column:
        raise UsageError(f"{profile.folder}: this profile has no groups. Make it with --group-column NAME.")
    if not any(
        group in batch["group"].to_pylist()
        for batch in read_batches(profile.folder, "groups", profile.summary)
    ):
        raise UsageError(f"{profile.folder}: no group is called {shown(group)}. groups.parquet lists them.")
    for batch in read_batches(profile.folder, "group_words", profile.summary):
        yield batch.filter(pc.equal(batch["group"], group)).drop_columns("group")


def most_common_words(profile: Profile, limit: int, group: str | None, *, ngrams: bool) -> list[WordCount]:
    batches = _ranked(profile, group, ngrams=ngrams)
    rows = (row for batch in batches for row in zip(*batch[:limit].to_pydict().values(), strict=True))
    return [
        WordCount(word, count, documents, rank)
        for rank, (word, count, documents) in enumerate(islice(rows, limit), 1)
    ]


def look_up(profile: Profile, texts: Sequence[str], group: str | None) -> list[WordCount]:
    words = [word for text in texts for word in _as_counted(text, profile) or [text]]
    wanted, rows_before = pa.array(set(words), pa.string()), 0
    found: dict[str, WordCount] = {}
    for batch in _ranked(profile, group):
        for row in pc.indices_nonzero(pc.is_in(batch["word"], wanted)).to_pylist():
            word, count, documents = (column[row].as_py() for column in batch.columns)
            found[word] = WordCount(word, count, documents, rows_before + row + 1)
        if len(found) == len(wanted):
            break
        rows_before += len(batch)
    return [found.get(word, WordCount(word, 0, 0, None)) for word in words]


def _as_counted(text: str, profile: Profile) -> list[str]:
    words = words_of(text, profile)
    # Version 1 of `unicode` had the same rules for ASCII, and left other characters as they were.
    return words if profile.summary.has_current_tokenizer or text.isascii() else text.lower().split()


def words_of(text: str, profile: Profile) -> list[str]:
    try:
        words = tokenize(Strings.of([text.encode()]), profile.summary.tokenizer).strings()
    except UnicodeEncodeError:
        raise UsageError(f"{shown(text)} is not valid UTF-8.") from None
    return [words.item(row).decode() for row in range(len(words))]
