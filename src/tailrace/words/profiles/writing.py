"""Write a profile from its counts, and gather the summary and the report's data on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.counts import BY_COUNT, BY_KEY, Counts, SortedCounts, most_common
from tailrace.words.counting.groups import group_figures, split_prefixes
from tailrace.words.counting.lengths import MEASURES, describe_lengths
from tailrace.words.counting.sorting import ResourceBudget, Sorter, merge_runs, sort_counts
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.bad_records import BAD_RECORDS, ListedRecord, write_bad_records
from tailrace.words.profiles.documents import DOCUMENTS, DocumentFigures, write_documents
from tailrace.words.profiles.kit import KIT_FILES, write_kit_files
from tailrace.words.profiles.summary import SUMMARY, Lengths, Ngrams, Origin, ProfileSummary
from tailrace.words.profiles.tables import RARER_NGRAMS, RARER_NGRAMS_KEPT, write_table
from tailrace.words.profiles.vocabulary import Vocabulary, shown_rows


def write_words(folder: Location, by_count: SortedCounts, origin: Origin, threads: int) -> Vocabulary:
    vocabulary = Vocabulary()
    write_table(folder, "words", vocabulary.watching(by_count), origin, threads)
    return vocabulary


def write_profile(
    folder: Location,
    vocabulary: Vocabulary,
    counts: Callable[[str], SortedCounts],
    bad_records: Iterable[list[ListedRecord]],
    described: Iterable[pa.RecordBatch],
    origin: Origin,
    options: WordsOptions,
    budget: ResourceBudget,
    started: float,
) -> Json:
    """Write all but the words. Returns the data of the report's charts.

    `counts` gives a table's rows in order of their keys. `described` is read only if the origin asks for it.
    """
    writer = _Writer(folder, counts, origin, budget)
    lengths = writer.lengths()
    documents, distinct_documents = writer.fingerprints()
    bad_count = writer.bad_records(bad_records, documents)
    ngrams = writer.ngrams(origin.ngrams, options.top_ngrams) if origin.ngrams else None
    distinct_groups = writer.groups() if origin.group_column else None
    near_duplicates, leaks = writer.documents(described)
    summary = ProfileSummary(
        **dict(origin.model_copy(update={"ngrams": ngrams})),
        documents=documents,
        null_documents=sum(int(batch.count.sum()) for batch in counts("nulls")),
        empty_documents=_of_length_zero(lengths["bytes"]),
        wordless_documents=_of_length_zero(lengths["words"]),
        duplicate_documents=documents - distinct_documents,
        bytes=lengths["bytes"].total,
        words=lengths["words"].total,
        distinct_words=vocabulary.words_by_count.total(),
        words_seen_once=vocabulary.words_by_count[1],
        mean_word_length=round(vocabulary.characters / max(1, lengths["words"].total), 4),
        distinct_groups=distinct_groups,
        lengths=lengths,
        tokens=lengths["tokens"].total if origin.count_tokens else None,
        bad_records=bad_count,
        near_duplicate_documents=near_duplicates,
        leaked_documents=leaks,
        outputs=sorted([*writer.written, SUMMARY, *(KIT_FILES if options.kit_output else ())]),
    )
    if options.kit_output:
        write_kit_files(folder, summary, options, started)
    summary.write(folder / SUMMARY, durable=False)
    return writer.charts | {"words": vocabulary.shown, "ranks": vocabulary.rank_curve()}


def _of_length_zero(lengths: Lengths) -> int:
    return sum(bin.documents for bin in lengths.histogram if bin.high == 0)


class _Writer:
    """Each method writes a table, and returns what the summary says of it."""

    def __init__(
        self, folder: Location, counts: Callable[[str], SortedCounts], origin: Origin, budget: ResourceBudget
    ) -> None:
        self._folder, self._counts, self._origin, self._budget = folder, counts, origin, budget
        self.written = ["words.parquet"]
        self.charts: Json = {"words": [], "ranks": [], "ngrams": [], "groups": []}

    def _write(self, name: str, run: SortedCounts) -> None:
        write_table(self._folder, name, run, self._origin, self._budget.threads)
        self.written.append(f"{name}.parquet")

    def lengths(self) -> dict[str, Lengths]:
        counts = Counts.concat(list(self._counts("lengths")))
        self._write("lengths", [counts])
        return describe_lengths(counts, (m for m in MEASURES if m != "tokens" or self._origin.count_tokens))

    def bad_records(self, batches: Iterable[list[ListedRecord]], good_documents: int) -> int:
        total, first = write_bad_records(self._folder, batches, self._origin)
        if total and not good_documents:  # An empty profile must not replace a good one.
            file, unit, row, problem = first[0]
            raise InputError(file, f"{problem} No record could be counted.", f"{unit} {row:,}")
        self.written += [f"{BAD_RECORDS}.parquet"] if total else []
        self.charts[BAD_RECORDS] = first
        return total

    def documents(self, batches: Iterable[pa.RecordBatch]) -> DocumentFigures:
        if not (self._origin.near_duplicates or self._origin.test_sets):
            return DocumentFigures()
        self.written.append(f"{DOCUMENTS}.parquet")
        return write_documents(self._folder, batches, self._origin, self._budget)

    def fingerprints(self) -> tuple[int, int]:
        """The number of documents, and of distinct ones."""
        totals: Counter[str] = Counter()

        def watched() -> Iterator[Counts]:
            for batch in self._counts("fingerprints"):
                totals.update(documents=int(batch.count.sum()), distinct=len(batch))
                yield batch

        self._write("fingerprints", watched())
        return totals["documents"], totals["distinct"]

    def ngrams(self, bounds: Ngrams, limit: int) -> Ngrams:
        stored = limit + RARER_NGRAMS_KEPT
        best = most_common(self._counts("ngrams"), stored + 1)
        self._write("ngrams", [best[:limit]])
        if len(best) > limit:
            self._write(RARER_NGRAMS, [best[limit:stored]])
        self.charts["ngrams"] = shown_rows(best[:limit])
        unlisted, unstored = (
            bounds.max_undercount + int(best.count[n : n + 1].sum()) for n in (limit, stored)
        )
        return bounds.model_copy(update={"max_unlisted": unlisted, "max_unstored": unstored})

    def groups(self) -> int:
        """The number of groups."""
        figures, budget = Sorter(BY_KEY, self._budget.share(0.25)), self._budget.share(0.75)
        total = 0

        def counting_distinct_words() -> Iterator[Counts]:
            for batch in self._counts("group_words"):
                figures.add(group_figures(split_prefixes(batch.keys)[0], distinct_words=1).summed())
                yield batch

        def watched(run: SortedCounts) -> Iterator[Counts]:
            nonlocal total
            for batch in run:
                self.charts["groups"] += shown_rows(batch, total)
                total += len(batch)
                yield batch

        self._write("group_words", sort_counts(counting_distinct_words(), BY_COUNT, budget))
        if self._origin.count_tokens:
            self._write("group_tokens", self._counts("group_tokens"))
        by_name = merge_runs([self._counts("groups"), *figures.finish()], BY_KEY, budget)
        self._write("groups", watched(sort_counts(by_name, BY_COUNT, budget)))
        return total
