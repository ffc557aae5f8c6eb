"""Find the documents that hold a word or a phrase."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from tailrace.sdk import UsageError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.errors import shown
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Matches
from tailrace.words.profiles.queries import words_of
from tailrace.words.text.search import first_letter_matches, first_matches, first_pieces
from tailrace.words.text.strings import SLICE_BYTES, Strings, spans
from tailrace.words.text.tokenizer import tokenize

#: A text's row in its block, and the place in the block's bytes at which the phrase starts.
_Hit: TypeAlias = tuple[int, int | None]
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

    def search(block: ReadBlock) -> list[_Hit]:
        texts = block.documents.texts
        firsts = np.full(len(texts), -1)
        for rows in spans(texts.lengths, SLICE_BYTES):
            firsts[rows] = matches(tokenize(texts[rows], tokenizer), wanted)
        found = np.flatnonzero(firsts >= 0)[: limit and limit + 1]
        return sorted(_placed(texts, found, firsts[found], tokenizer))

    hits = ((block, hit) for block, some in reader.scan(search) for hit in some)
    documents = [block.document(*hit) for block, hit in islice(hits, limit)]
    has_more = next(hits, None) is not None
    return Matches(documents, has_more, reader.require_unchanged(accept))


def _placed(texts: Strings, rows: Ints, numbers: Ints, tokenizer: str) -> Iterator[_Hit]:
    """Where each text's word of that number is, or nearly.

    Tokenizing keeps no positions, so the pieces between white space are tokenized one by one.
    """
    counts = numbers + 2  # Most pieces are one word.
    while len(rows):
        starts, stops, bounds = first_pieces(texts, rows, counts)
        words = tokenize(Strings.gather(texts.data, starts, stops), tokenizer)
        wanted = words.bounds[bounds[:-1]] + numbers
        is_found, has_ended = wanted < words.bounds[bounds[1:]], np.diff(bounds) < counts
        found, data = wanted[is_found], words.data.data
        pieces = np.searchsorted(words.bounds, found, "right") - 1
        columns = (rows[is_found], starts[pieces], stops[pieces], words.starts[found], words.stops[found])
        for row, start, stop, first, last in zip(*(column.tolist() for column in columns), strict=True):
            piece, word = str(texts.data.data[start:stop], "utf-8"), str(data[first:last], "utf-8")
            yield row, start + len(piece[: max(0, piece.lower().find(word))].encode())
        yield from ((row, None) for row in rows[~is_found & has_ended].tolist())
        again = ~is_found & ~has_ended
        rows, numbers, counts = rows[again], numbers[again], 2 * counts[again]
