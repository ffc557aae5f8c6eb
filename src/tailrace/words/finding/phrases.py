"""Find the documents that hold a word or a phrase."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import islice

import numpy as np

from tailrace.sdk import UsageError
from tailrace.sdk.errors import shown
from tailrace.words.counting.counters import LARGE_SLICE_BYTES
from tailrace.words.finding.excerpts import places_of_words
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Document, Matches
from tailrace.words.profiles.queries import words_of
from tailrace.words.text.search import first_letter_matches, first_matches
from tailrace.words.text.strings import Strings, spans
from tailrace.words.text.tokenizer import tokenize

#: Thai, Lao, Burmese, Khmer, kana and ideographs.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def find_phrase(reader: Rereader, phrase: str, limit: int | None, accept: Collection[str]) -> Matches:
    """The phrase goes through the profile's tokenizer, so it matches what the profile counted."""
    tokenizer = reader.profile.summary.tokenizer
    wanted = Strings.of([word.encode() for word in words_of(phrase, reader.profile)])
    if not wanted:
        raise UsageError(f"the {tokenizer} tokenizer finds no word in {shown(phrase)}.")
    reader.require_sources()
    # A dictionary may cut a phrase at other places once it has neighbours, so then only its letters count.
    is_unspaced = len(wanted) > 1 and _UNSPACED.search(phrase)
    matches = first_letter_matches if is_unspaced else first_matches

    def search(block: ReadBlock) -> list[Document]:
        texts = block.texts
        firsts = np.full(len(texts), -1)
        for rows in spans(texts.lengths, LARGE_SLICE_BYTES):
            firsts[rows] = matches(tokenize(texts[rows], tokenizer), wanted)
        found = np.flatnonzero(firsts >= 0)[: limit and limit + 1]
        return block.listed(found, places_of_words(texts, found, firsts[found], tokenizer))

    hits = (document for _, documents in reader.scan(search) for document in documents)
    documents = list(islice(hits, limit))
    has_more = next(hits, None) is not None
    return Matches(documents, has_more, reader.require_unchanged(accept))
