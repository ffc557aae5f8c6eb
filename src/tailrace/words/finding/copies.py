"""Find documents with the same text, within a profile or in two.

The stored fingerprints say which texts those are. The sources are read only to find where they lie.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import Ints
from tailrace.sdk.direct import direct_job
from tailrace.words.counting.counts import BY_KEY, Counts, TopRows
from tailrace.words.counting.sorting import ResourceBudget, merge_runs
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Copies, Document, Duplicates, Overlap, SharedText
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.tables import read_table
from tailrace.words.text.measures import halves
from tailrace.words.text.strings import Strings


def find_duplicates(reader: Rereader, limit: int | None, each: int | None) -> Duplicates:
    largest = TopRows(limit or sys.maxsize)
    for batch in read_table(reader.profile, "fingerprints"):
        largest.add(batch, batch.count * (batch.count > 1))
    groups = largest.rows()
    return Duplicates(locate_texts(reader, groups.keys, groups.count, each), reader.warnings())


def find_shared(
    first: Rereader, second: Rereader, limit: int | None, each: int | None, options: WordsOptions
) -> Overlap:
    def in_column(reader: Rereader, column: tuple[int, int]) -> Iterator[Counts]:
        for batch in read_table(reader.profile, "fingerprints"):
            yield Counts(batch.keys, np.outer(batch.count, column))

    most_copied, texts, documents = TopRows(limit or sys.maxsize), 0, np.zeros(2, np.int64)
    with direct_job(options, []) as job:
        sides = [in_column(first, (1, 0)), in_column(second, (0, 1))]
        for batch in merge_runs(sides, BY_KEY, ResourceBudget.of(job)):
            is_shared = batch.values.all(axis=1)
            texts, documents = texts + int(is_shared.sum()), documents + batch.values[is_shared].sum(axis=0)
            most_copied.add(batch, batch.values.sum(axis=1) * is_shared)
    listed = most_copied.rows()
    copies = [
        locate_texts(r, listed.keys, listed.values[:, n], each) if listed else []
        for n, r in enumerate([first, second])
    ]
    in_first, in_second = documents.tolist()
    return Overlap(
        texts=texts,
        first_documents=in_first,
        second_documents=in_second,
        first_share=in_first / max(1, first.profile.summary.documents),
        second_share=in_second / max(1, second.profile.summary.documents),
        listed=list(map(SharedText, *copies)),
        warnings=[*first.warnings(), *second.warnings()],
    )


def locate_texts(reader: Rereader, keys: Strings, counts: Ints, each: int | None) -> list[Copies]:
    """Up to `each` documents for every fingerprint. Reading stops once all of them have been found."""
    found: dict[bytes, list[Document]] = {keys.item(row): [] for row in range(len(keys))}
    wanted = dict(zip(found, np.minimum(counts, each or sys.maxsize).tolist(), strict=True))
    left, starts = sum(wanted.values()), np.sort(halves(keys)[:, 0])

    def search(block: ReadBlock) -> Ints:
        own = halves(block.fingerprints)[:, 0]
        return np.flatnonzero(starts.take(np.searchsorted(starts, own), mode="clip") == own)

    for block, indices in reader.scan(search) if left else ():
        for index in indices.tolist():
            key = block.fingerprints.item(index)
            if key in found and len(found[key]) < wanted[key]:
                found[key].append(block.document(index))
                left -= 1
        if not left:
            break
    return [Copies(key.hex(), count, found[key]) for key, count in zip(found, counts.tolist(), strict=True)]
