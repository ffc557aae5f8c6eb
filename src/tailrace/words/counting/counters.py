"""Count streams of documents on several threads, into one sorted run for each table."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tailrace.sdk.arrays import Ints
from tailrace.sdk.contract import Meter
from tailrace.words.counting.counts import BY_KEY, Counts, SortedCounts
from tailrace.words.counting.groups import as_prefixes
from tailrace.words.counting.lengths import count_lengths
from tailrace.words.counting.sorting import ResourceBudget, Sorter, merge_runs
from tailrace.words.counting.tally import Tally
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.tables import count_nulls, group_figures
from tailrace.words.readers.documents import Block, Documents, Stream
from tailrace.words.text.measures import characters_and_lines, fingerprints
from tailrace.words.text.strings import Strings, phrases, spans
from tailrace.words.text.tokenizer import tokenize

# So much text and its words stay in a core's own cache between the tokenizer and the tally.
_SLICE_BYTES = 256 << 10
# Each table's weight in sharing out the memory.
_WEIGHTS = {
    "words": 16,
    "ngrams": 32,
    "group_words": 16,
    "fingerprints": 2,
    "groups": 1,
    "lengths": 1,
    "nulls": 1,
}
_TALLIED = ("words", "ngrams", "group_words")


def table_names(options: WordsOptions) -> list[str]:
    optional = {"ngrams": options.ngrams, "groups": options.group_column, "group_words": options.group_column}
    return [name for name in _WEIGHTS if optional.get(name, True)]


def count_streams(
    streams: Iterable[Stream],
    options: WordsOptions,
    budget: ResourceBudget,
    meter: Meter,
    stop: threading.Event,
) -> Iterator[tuple[str, SortedCounts]]:
    """Counts everything before it returns. Once `stop` is set, it ends soon, with an error."""
    queue = _BlockQueue(streams)

    def work() -> dict[str, list[SortedCounts]]:
        counters = _Counters(options, budget.for_one_thread())
        try:
            for block in queue.blocks():
                if stop.is_set():
                    raise InterruptedError
                counters.add(block.parse())
                meter.advance(block.size)
        except BaseException:
            queue.is_closed = True
            raise
        return {} if queue.is_closed else counters.finish()

    with ThreadPoolExecutor(budget.threads) as pool:
        others = [pool.submit(work) for _ in range(budget.threads - 1)]
        results = [work(), *(other.result() for other in others)]
    return (
        (name, merge_runs([run for result in results for run in result.pop(name)], BY_KEY, budget))
        for name in table_names(options)
    )


class _BlockQueue:
    """Gives each thread a stream of its own while there are any, then lets threads share the last ones."""

    def __init__(self, streams: Iterable[Stream]) -> None:
        self.is_closed = False
        self._unstarted, self._lock = iter(streams), threading.Lock()
        self._started: dict[Stream, threading.Lock] = {}

    def blocks(self) -> Iterator[Block]:
        while not self.is_closed and (chosen := self._choose()):
            stream, lock = chosen
            while not self.is_closed:
                with lock:
                    block = next(stream, None)
                if block is None:
                    break
                yield block
            with self._lock:
                self._started.pop(stream, None)

    def _choose(self) -> tuple[Stream, threading.Lock] | None:
        with self._lock:
            stream = next(self._unstarted, None) or next(iter(self._started), None)
            if stream is None:
                return None
            # To the back of the queue, so that the next idle thread helps with another.
            lock = self._started[stream] = self._started.pop(stream, threading.Lock())
            return stream, lock


class _Counters:
    """One thread's counts."""

    def __init__(self, options: WordsOptions, budget: ResourceBudget) -> None:
        self._options = options
        names = table_names(options)
        budgets = {name: budget.share(_WEIGHTS[name] / sum(_WEIGHTS[n] for n in names)) for name in names}
        self._tallies = {name: Tally(budgets[name]) for name in names if name in _TALLIED}
        self._sorters = {name: Sorter(BY_KEY, budgets[name]) for name in names if name not in _TALLIED}

    def add(self, documents: Documents) -> None:
        texts, groups = documents.texts, documents.groups
        prefixes = as_prefixes(groups) if groups else None
        words = np.empty(len(texts), np.int64)
        for rows in spans(texts.lengths, _SLICE_BYTES):
            words[rows] = self._add_words(texts[rows], prefixes[rows] if prefixes else None)
        sizes, (characters, lines) = texts.lengths, characters_and_lines(texts)
        self._sorters["lengths"].add(
            count_lengths(bytes=sizes, characters=characters, lines=lines, words=words)
        )
        self._sorters["fingerprints"].add(Counts.of(fingerprints(texts), 1))
        if documents.nulls:
            self._sorters["nulls"].add(count_nulls(documents.nulls))
        if groups:
            known, null = groups[: len(texts)], groups[len(texts) :]
            rows_of_groups = [
                group_figures(known, documents=1, empty_documents=sizes == 0, bytes=sizes, words=words),
                group_figures(null, null_documents=1),
            ]
            self._sorters["groups"].add(Counts.concat(rows_of_groups).summed())

    def _add_words(self, texts: Strings, prefixes: Strings | None) -> Ints:
        """Returns the number of words in each text."""
        words = tokenize(texts, self._options.tokenizer)
        self._tallies["words"].add(words)
        if size := self._options.ngrams:
            self._tallies["ngrams"].add(phrases(Strings.repeated(b"", len(texts)), words, size))
        if prefixes:
            self._tallies["group_words"].add(phrases(prefixes, words, 1))
        return np.diff(words.bounds)

    def finish(self) -> dict[str, list[SortedCounts]]:
        counters: dict[str, Tally | Sorter] = {**self._tallies, **self._sorters}
        return {name: counter.finish() for name, counter in counters.items()}
