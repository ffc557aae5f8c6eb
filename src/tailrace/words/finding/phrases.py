"""Find the documents that hold a word or a phrase."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import islice

import numpy as np

from tailrace.sdk import UsageError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.errors import shown
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Matches
from tailrace.words.profiles.queries import words_of
from tailrace.words.text.search import first_letter_matches, first_matches
from tailrace.words.text.strings import SLICE_BYTES, Strings, spans
from tailrace.words.text.tokenizer import tokenize

_PIECE = re.compile(r"\S+")
_PIECES_AT_ONCE = 4096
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

    def search(block: ReadBlock) -> Ints:
        texts = block.documents.texts
        firsts = np.full(len(texts), -1)
        for rows in spans(texts.lengths, SLICE_BYTES):
            firsts[rows] = matches(tokenize(texts[rows], tokenizer), wanted)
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
    return Matches(documents, has_more, reader.require_unchanged(accept))


def _character_of_word(text: str, word: int, tokenizer: str) -> int:
    """Where the text's word of that number is, or nearly. Tokenizing keeps no positions."""
    rest = _PIECE.finditer(text)
    while pieces := list(islice(rest, _PIECES_AT_ONCE)):
        words = tokenize(Strings.of([piece[0].encode() for piece in pieces]), tokenizer)
        bounds = words.bounds
        if word < bounds[-1]:
            piece = pieces[np.searchsorted(bounds, word, "right") - 1]
            within = (
                piece[0].lower().find(words.data[words.starts[word] : words.stops[word]].tobytes().decode())
            )
            return piece.start() + max(0, within)
        word -= bounds[-1]
    return 0
