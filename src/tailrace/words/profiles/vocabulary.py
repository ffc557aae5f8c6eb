"""What the summary and the report say of a table of words. It adds up over the table's ranges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailrace.sdk.arrays import runs
from tailrace.sdk.contract import Json
from tailrace.words.counting.counts import BY_COUNT, Counts, SortedCounts
from tailrace.words.counting.counts_file import CountsFile
from tailrace.words.counting.groups import NO_GROUP
from tailrace.words.counting.sorting import ResourceBudget, merge_runs
from tailrace.words.profiles.answers import shorten
from tailrace.words.text.measures import characters_and_lines

SHOWN_ROWS = 50

_CHARTED_RANKS = np.unique(np.geomspace(1, 1e12, 241).round().astype(np.int64))


def shown_rows(counts: Counts, rows_before: int = 0) -> list[list[Any]]:
    """The rows of a batch that the report shows, which are the first few of the table."""
    rows = range(min(len(counts), SHOWN_ROWS - rows_before))
    names = (counts.keys.item(row) for row in rows)
    texts = (None if name == NO_GROUP else shorten(name.decode()) for name in names)
    return [[text, *counts.values[row].tolist()] for row, text in enumerate(texts)]


@dataclass
class Vocabulary:
    words_by_count: Counter[int] = field(default_factory=Counter)
    characters: int = 0  #: Of all occurrences.
    shown: list[list[Any]] = field(default_factory=list)

    def watching(self, by_count: SortedCounts) -> Iterator[Counts]:
        """Pass the table on, and note its figures."""
        for batch in by_count:
            starts, lengths = runs(batch.count)
            self.words_by_count.update(dict(zip(batch.count[starts].tolist(), lengths.tolist(), strict=True)))
            self.characters += int(characters_and_lines(batch.keys)[0] @ batch.count)
            self.shown += shown_rows(batch, len(self.shown))
            yield batch

    def as_json(self) -> Json:
        return {"words_by_count": list(self.words_by_count.items()), "characters": self.characters}

    def rank_curve(self) -> list[list[int]]:
        if not self.words_by_count:
            return []
        counts, words = np.array(sorted(self.words_by_count.items(), reverse=True)).T
        last_ranks = np.cumsum(words)
        ranks = np.append(_CHARTED_RANKS[last_ranks[-1] >= _CHARTED_RANKS], last_ranks[-1])
        return list(np.column_stack([ranks, counts[np.searchsorted(last_ranks, ranks)]]).tolist())


class RankedRanges:
    """The words of files that hold consecutive ranges of keys, each by count and with its `Vocabulary`."""

    def __init__(self, files: Sequence[CountsFile], budget: ResourceBudget) -> None:
        self._files, self._budget = files, budget
        cells = [(-c, n, words) for n, f in enumerate(files) for c, words in f.about["words_by_count"]]
        # The table has each count's words from the first file, then from the second, and so on.
        self._counts, self._owners, self._words = np.array(sorted(cells), np.int64).reshape(-1, 3).T

    def __len__(self) -> int:
        return int(self._words.sum())

    def rows(self, start: int, stop: int) -> SortedCounts:
        """Those rows of the table. Only they are read."""
        bounds = zip(self._files, self._rows_before(start), self._rows_before(stop), strict=True)
        own = [file.read_rows("words", first, last) for file, first, last in bounds if first < last]
        return merge_runs(own, BY_COUNT, self._budget) if own else []

    def _rows_before(self, row: int) -> list[int]:
        before = np.clip(row - (np.cumsum(self._words) - self._words), 0, self._words)
        return list(np.bincount(self._owners, before, len(self._files)).astype(np.int64).tolist())

    def vocabulary(self) -> Vocabulary:
        total = Vocabulary(characters=sum(file.about["characters"] for file in self._files))
        for file in self._files:
            total.words_by_count.update(dict(file.about["words_by_count"]))
        total.shown = shown_rows(Counts.concat(list(self.rows(0, SHOWN_ROWS))))
        return total
