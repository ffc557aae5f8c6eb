"""What is noted of each document: as sortable counts while counting, and then as rows of a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Ints
from tailrace.words.counting.counts import Counts
from tailrace.words.matching.test_sets import TestSets
from tailrace.words.readers.documents import Documents
from tailrace.words.text.measures import fingerprints
from tailrace.words.text.minhash import SIGNATURE_BYTES, signatures
from tailrace.words.text.strings import Strings, Words
from tailrace.words.text.tokenizer import tokenize

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "unit": pa.string(),
        "row": pa.int64(),
        "id": pa.string(),
        "words": pa.int64(),
        "fingerprint": pa.binary(),
        "signature": pa.binary(),
        "leak_file": pa.string(),
        "leak_row": pa.int64(),
    }
)

_UNITS = (b"line", b"row", b"record")
# A key is the file's number and the row, big-endian so that they sort, then the fingerprint, any signature,
# and the id. Its values are the words, the unit, and the number of the leaked question from 1.
_PLACE_BYTES = _FINGERPRINT_BYTES = 16


def places_of(documents: Documents, file: int, unit: str, first_row: int) -> Ints:
    """For each text: its file's number, its row, and its unit."""
    places = np.empty((len(documents.rows), 3), np.int64)
    places[:, 0], places[:, 1], places[:, 2] = file, first_row + documents.rows, _UNITS.index(unit.encode())
    return places


def ids_of(documents: Documents) -> Strings:
    return documents.ids or Strings.repeated(b"", len(documents.texts))


def nullable(values: Ints, is_present: np.ndarray) -> pa.Array:
    buffers = [np.packbits(is_present, bitorder="little"), np.ascontiguousarray(values * is_present)]
    return pa.Array.from_buffers(pa.int64(), len(values), list(map(pa.py_buffer, buffers)))


@dataclass(frozen=True)
class Describer:
    tokenizer: str
    signs: bool
    test_sets: TestSets | None

    def describe(self, texts: Strings, words: Words, places: Ints, ids: Strings) -> Counts:
        """`words` are the tokenizer's words of the texts."""
        fixed = [
            places[:, :2].astype(">i8").view(np.uint8),
            fingerprints(texts).content.reshape(-1, _FINGERPRINT_BYTES),
            *([signatures(words)] if self.signs else []),
        ]
        keys, leaks = Strings.from_rows(np.hstack(fixed)), np.zeros(len(texts), np.int64)
        if self.test_sets:
            questions = self.test_sets.questions
            is_same = questions.tokenizer == self.tokenizer
            documents, found = questions.find(words if is_same else tokenize(texts, questions.tokenizer))
            leaks[documents[::-1]] = found[::-1] + 1  # The last assignment stands: the first question.
        keys = keys.followed_by(ids) if len(ids.content) else keys
        return Counts.of(keys, np.diff(words.bounds), places[:, 2], leaks)

    def as_batch(self, counts: Counts, files: Strings) -> pa.RecordBatch:
        """`files` are the names of the files that `places_of` numbered."""
        data, starts, (words, units, leaks) = counts.keys.data, counts.keys.offsets[:-1], counts.values.T
        sizes = [0, _PLACE_BYTES, _FINGERPRINT_BYTES, SIGNATURE_BYTES * self.signs]
        cuts = [*(starts + size for size in np.cumsum(sizes)), counts.keys.offsets[1:]]
        places, prints, signed, ids = (Strings.gather(data, *cuts[n : n + 2]) for n in range(4))
        numbers, rows = places.content.view(">i8").astype(np.int64).reshape(-1, 2).T
        sets, everywhere = self.test_sets, np.ones(len(counts), np.bool_)
        leak_files, leak_rows = (sets.places[leaks - 1] if sets else np.zeros((len(counts), 2), np.int64)).T
        columns = [
            files.take(numbers).to_arrow(pa.string()),
            Strings.of(_UNITS).take(units).to_arrow(pa.string()),
            nullable(rows, everywhere),
            ids.to_arrow(pa.string(), ids.lengths > 0),
            nullable(words, everywhere),
            prints.to_arrow(pa.binary()),
            signed.to_arrow(pa.binary(), signed.lengths > 0),
            encoded(sets.names if sets else [""]).take(leak_files).to_arrow(pa.string(), leaks > 0),
            nullable(leak_rows, leaks > 0),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def encoded(names: Sequence[str]) -> Strings:
    return Strings.of([name.encode() for name in names])
