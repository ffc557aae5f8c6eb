"""Find the documents that hold a word or a phrase."""

from __future__ import annotations

import re
from itertools import islice

import numpy as np

from tailrace.sdk import UsageError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.errors import shown
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Matches
from tailrace.words.profiles.queries import words_of
from tailrace.words.text.strings import Strings, spans
from tailrace.words.text.tokenizer import tokenize

_SLICE_BYTES = 256 << 10
_PIECE = re.compile(r"\S+")
_PIECES_AT_ONCE = 4096


def find_phrase(reader: Rereader, phrase: str, limit: int | None) -> Matches:
    """The phrase goes through the profile's tokenizer, so it matches what the profile counted."""
    tokenizer = reader.profile.summary.tokenizer
    wanted = Strings.of([word.encode() for word in words_of(phrase, reader.profile)])
    if not wanted:
        raise UsageError(f"the {tokenizer} tokenizer finds no word in {shown(phrase)}.")
    reader.require_sources()

    def search(block: ReadBlock) -> Ints:
        texts = block.documents.texts
        firsts = np.full(len(texts), -1)
        for rows in spans(texts.lengths, _SLICE_BYTES):
            _find_first(*tokenize(texts[rows], tokenizer).frozen(), wanted.data, wanted.offsets, firsts[rows])
        return firsts

    hits = (
        (block, int(i), firsts[i])
        for block, firsts in reader.scan(search)
        for i in np.flatnonzero(firsts >= 0)
    )
    documents = [
        block.document(index, _character_of_word(block.text(index), word, tokenizer))
        for block, index, word in islice(hits, limit)
    ]
    has_more = next(hits, None) is not None
    return Matches(documents, has_more, reader.warnings())


def _character_of_word(text: str, word: int, tokenizer: str) -> int:
    """Where the text's word of that number is, to the nearest white space. Tokenizing keeps no positions."""
    rest = _PIECE.finditer(text)
    while pieces := list(islice(rest, _PIECES_AT_ONCE)):
        bounds = tokenize(Strings.of([piece[0].encode() for piece in pieces]), tokenizer).bounds
        if word < bounds[-1]:
            return pieces[np.searchsorted(bounds, word, "right") - 1].start()
        word -= bounds[-1]
    return 0


@lean_kernel
def _find_first(
    data: Bytes, starts: Ints, stops: Ints, bounds: Ints, phrase: Bytes, offsets: Ints, firsts: Ints
) -> None:
    """For each document that has the phrase, note the number of the word at which it first starts."""
    size = len(offsets) - 1
    for document in range(len(bounds) - 1):
        for first in range(bounds[document], bounds[document + 1] - size + 1):
            same = 0
            while same < size and _is_equal(
                data, starts[first + same], stops[first + same], phrase, offsets[same], offsets[same + 1]
            ):
                same += 1
            if same == size:
                firsts[document] = first - bounds[document]
                break


@inline_kernel
def _is_equal(data: Bytes, start: int, stop: int, other: Bytes, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    while start < stop and data[start] == other[other_start]:
        start, other_start = start + 1, other_start + 1
    return start == stop
