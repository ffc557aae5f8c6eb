"""One thread's counts of documents: every table that a profile is made from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tailrace.sdk.arrays import Ints
from tailrace.words.counting.counts import BY_KEY, Counts, SortedCounts
from tailrace.words.counting.groups import NO_GROUP, as_prefixes, group_figures
from tailrace.words.counting.lengths import count_group_lengths, count_lengths
from tailrace.words.counting.phrase_tally import PhraseTally
from tailrace.words.counting.sorting import ResourceBudget, Sorter
from tailrace.words.counting.tally import Tally
from tailrace.words.matching.describing import Describer, ids_of
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import Documents
from tailrace.words.text.measures import characters_and_lines, fingerprints
from tailrace.words.text.strings import SLICE_BYTES, Strings, Words, phrases, spans
from tailrace.words.text.tokenizer import tokenize
from tailrace.words.text.tokens import TokenCounter

# Smaller blocks are gathered before they are counted, up to a slice of text or this many blocks.
_MOST_GATHERED = 256
# Each slice costs a third of a millisecond with the GIL, so they are this large if memory allows.
LARGE_SLICE_BYTES = 2 << 20
# Each table's weight in sharing out the memory.
_WEIGHTS = {
    "words": 16,
    "ngrams": 32,
    "group_words": 16,
    "documents": 2,
    "fingerprints": 2,
    "groups": 1,
    "group_tokens": 1,
    "lengths": 1,
    "nulls": 1,
}
_TALLIED = ("words", "group_words")


def table_names(options: WordsOptions) -> list[str]:
    optional = {
        "ngrams": options.ngrams,
        "documents": options.lists_documents,
        "groups": options.group_column,
        "group_words": options.group_column,
        "group_tokens": options.group_column and options.count_tokens,
    }
    return [name for name in _WEIGHTS if optional.get(name, True)]


def count_nulls(documents: int) -> Counts:
    """The one row of the table of null documents, which is stored in the summary."""
    return Counts.of(Strings.of([b""]), documents)


class Counters:
    def __init__(
        self,
        options: WordsOptions,
        tokens: TokenCounter | None,
        describer: Describer,
        budget: ResourceBudget,
        spare_tables: list[Ints] | None,
    ) -> None:
        self._options, self._tokens, self._describer = options, tokens, describer
        names = table_names(options)
        budgets = {name: budget.share(_WEIGHTS[name] / sum(_WEIGHTS[n] for n in names)) for name in names}
        self._tallies: dict[str, Tally | PhraseTally] = {
            n: Tally(budgets[n], spare_tables) for n in names if n in _TALLIED
        }
        if options.ngrams:
            self._tallies["ngrams"] = PhraseTally(options.ngrams, budgets["ngrams"])
        self._sorters = {name: Sorter(BY_KEY, budgets[name]) for name in names if name not in self._tallies}
        self._gathered: list[Documents] = []
        self._gathered_bytes = 0
        self._slice_bytes = max(SLICE_BYTES, min(LARGE_SLICE_BYTES, budget.memory // 64))

    def add(self, documents: Documents) -> None:
        size = len(documents.texts.content)
        if size >= self._slice_bytes:
            self._count([documents])
            return
        self._gathered.append(documents)
        self._gathered_bytes += size
        if self._gathered_bytes >= self._slice_bytes or len(self._gathered) >= _MOST_GATHERED:
            self._count_gathered()

    def finish(self) -> dict[str, list[SortedCounts]]:
        self._count_gathered()
        counters: dict[str, Tally | PhraseTally | Sorter] = {**self._tallies, **self._sorters}
        return {name: counter.finish() for name, counter in counters.items()}

    def _count_gathered(self) -> None:
        if self._gathered:
            self._count(self._gathered)
        self._gathered, self._gathered_bytes = [], 0

    def _count(self, blocks: Sequence[Documents]) -> None:
        texts = Strings.concat([block.texts for block in blocks])
        groups, null_groups = _groups_of(blocks) if self._options.group_column else (None, None)
        prefixes = as_prefixes(groups) if groups else None
        sizes = texts.lengths
        characters, lines = characters_and_lines(texts)
        words, tokens = np.zeros((2, len(texts)), np.int64)
        places = [block.places for block in blocks if block.places is not None]
        if places:
            all_places, ids = np.concatenate(places), Strings.concat(list(map(ids_of, blocks)))
        for rows in spans(sizes, self._slice_bytes):
            found = self._add_words(texts[rows], prefixes[rows] if prefixes else None)
            words[rows] = found.bounds[1:] - found.bounds[:-1]
            if places:
                described = self._describer.describe(texts[rows], found, all_places[rows], ids[rows])
                self._sorters["documents"].add(described)
        lengths = {"bytes": sizes, "characters": characters, "lines": lines, "words": words}
        if self._tokens:
            tokens = lengths["tokens"] = self._tokens.count(texts)
        self._sorters["lengths"].add(count_lengths(lengths))
        self._sorters["fingerprints"].add(Counts.of(fingerprints(texts), 1))
        if nulls := sum(block.nulls for block in blocks):
            self._sorters["nulls"].add(count_nulls(nulls))
        if groups is not None and null_groups is not None:
            figures = {"empty_documents": sizes == 0, "bytes": sizes, "words": words, "tokens": tokens}
            both = [
                group_figures(groups, documents=1, **figures),
                group_figures(null_groups, null_documents=1),
            ]
            self._sorters["groups"].add(Counts.concat(both).summed())
        if prefixes and self._tokens:
            self._sorters["group_tokens"].add(count_group_lengths(prefixes, tokens))

    def _add_words(self, texts: Strings, prefixes: Strings | None) -> Words:
        words = tokenize(texts, self._options.tokenizer)
        self._tallies["words"].add(words)
        if self._options.ngrams:
            self._tallies["ngrams"].add(words)
        if prefixes:
            self._tallies["group_words"].add(phrases(prefixes, words, 1))
        return words


def _groups_of(blocks: Sequence[Documents]) -> tuple[Strings, Strings]:
    """The groups of the texts, and of the null documents. Plain text has none, so it is in the null group."""
    of_texts, of_nulls = [], []
    for block in blocks:
        keys = block.groups or Strings.repeated(NO_GROUP, len(block.texts) + block.nulls)
        of_texts.append(keys[: len(block.texts)])
        of_nulls.append(keys[len(block.texts) :])
    return Strings.concat(of_texts), Strings.concat(of_nulls)
