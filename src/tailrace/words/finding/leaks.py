"""Find one profile's documents inside another's, by reading the sources of both."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tailrace.sdk.arrays import Array, offsets_of
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Copies, Document, Overlap, SharedText
from tailrace.words.matching.test_sets import MAX_QUESTION_BYTES
from tailrace.words.options import WordsOptions
from tailrace.words.text.containment import Questions
from tailrace.words.text.strings import SLICE_BYTES, Strings, spans
from tailrace.words.text.tokenizer import tokenize


def find_contained(
    first: Rereader, second: Rereader, limit: int | None, each: int | None, options: WordsOptions
) -> Overlap:
    one, other = first.profile.summary, second.profile.summary
    # A test set that is named second is told by being smaller, and by having the shorter documents.
    is_swapped = one.bytes > other.bytes and one.bytes * other.documents > other.bytes * one.documents
    inner, outer = (second, first) if is_swapped else (first, second)
    for reader in (first, second):
        reader.require_sources(" To count only exact copies, use --exact.")
    is_holder = np.zeros(0, np.bool_)
    listed: list[SharedText] = []
    texts = inner_documents = 0
    for blocks in _batches(inner):
        found, holders = _search(blocks, outer, each or sys.maxsize)
        texts, inner_documents = texts + len(found), inner_documents + sum(t.first.count for t in found)
        is_holder = holders | is_holder if len(is_holder) == len(holders) else holders
        listed = sorted([*listed, *found], key=lambda text: -text.first.count - text.second.count)[:limit]
    warnings = [*first.require_unchanged(options.accept), *second.require_unchanged(options.accept)]
    in_first, in_second = inner_documents, int(is_holder.sum())
    if is_swapped:
        in_first, in_second, listed = in_second, in_first, [SharedText(t.second, t.first) for t in listed]
    shares = in_first / max(1, one.documents), in_second / max(1, other.documents)
    return Overlap(texts, in_first, in_second, *shares, listed, warnings)


def _batches(reader: Rereader) -> Iterator[list[ReadBlock]]:
    """As many blocks at a time as can be indexed."""
    held, size = [], 0
    for block, _ in reader.scan(lambda block: None):
        held.append(block)
        if (size := size + len(block.texts.content)) >= MAX_QUESTION_BYTES:
            yield held
            held, size = [], 0
    if size:
        yield held


def _search(blocks: Sequence[ReadBlock], outer: Rereader, each: int) -> tuple[list[SharedText], Array]:
    """The texts of the blocks that are in `outer`, and whether each document there holds one."""
    texts = [block.texts for block in blocks]
    questions = Questions(Strings.concat(texts), outer.profile.summary.tokenizer)

    def search(block: ReadBlock) -> list[tuple[int, int]]:
        pairs: list[tuple[int, int]] = []
        for rows in spans(block.texts.lengths, SLICE_BYTES):
            documents, found = questions.find(tokenize(block.texts[rows], questions.tokenizer))
            pairs += zip((documents + rows.start).tolist(), found.tolist(), strict=True)
        return pairs

    outside, holders = _Gathered(each), [np.zeros(0, np.bool_)]
    for block, pairs in outer.scan(search):
        holders.append(np.zeros(len(block.texts), np.bool_))
        for index, question in pairs:
            holders[-1][index] = True
            outside.add(question, block, index)
    inside, starts = _Gathered(each), offsets_of(np.array(list(map(len, texts))))
    numbers = np.flatnonzero(np.isin(questions.same_as, list(outside.counts)))
    for number, block in zip(numbers.tolist(), np.searchsorted(starts, numbers, "right") - 1, strict=True):
        inside.add(int(questions.same_as[number]), blocks[block], number - starts[block])
    return [SharedText(inside.copies(q), outside.copies(q)) for q in inside.counts], np.concatenate(holders)


class _Gathered:
    """For each question, how many documents have it, and the first few of them."""

    def __init__(self, each: int) -> None:
        self.counts: Counter[int] = Counter()
        self._each, self._documents = each, defaultdict[int, list[Document]](list)
        self._fingerprints: dict[int, str] = {}

    def add(self, question: int, block: ReadBlock, index: int) -> None:
        self.counts[question] += 1
        if self.counts[question] <= self._each:
            self._documents[question].append(block.document(index))
            self._fingerprints.setdefault(question, block.fingerprints.item(index).hex())

    def copies(self, question: int) -> Copies:
        return Copies(self._fingerprints[question], self.counts[question], self._documents[question])
