"""BAM records taken apart into columns of text, and put together from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import (
    FIELDS,
    MAX_NAME_BYTES,
    MAX_RECORD_BYTES,
    NAME,
    REVERSE,
    UNMAPPED,
    Records,
    as_array,
)
from tailrace.genomics.records.columns import Column, byte_set, either, require, side_by_side
from tailrace.genomics.records.tags import reference_ends
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.kernels import lean_kernel

_LETTERS = b"=ACMGRSVTWYHKDBN"
_LETTER_OF = as_array(_LETTERS)
_CODE_OF = np.array(
    [_LETTERS.find(bytes([byte]).upper().replace(b"U", b"T")) & 15 for byte in range(256)], np.uint8
)
_COMPLEMENTS = bytes.maketrans(_LETTERS + _LETTERS.lower() + b"Uu", b"=TGKCYSBAWRDMHVN" * 2 + b"AA")
_NOT_BASES = ~byte_set(_LETTERS + _LETTERS.lower() + b"Uu.")
_NOT_QUALITIES = ~byte_set(range(33, 127))
_BLANKS, _NUL = byte_set(b" \t"), byte_set(b"\0")
_TO_SCORES = bytes(max(byte - 33, 0) for byte in range(256))
# 255 stands for absent qualities, which become 1.
_TO_SYMBOLS = bytes([*(min(score, 93) + 33 for score in range(255)), 34])
_COMMENT_TAG = b"COZ"


@dataclass(frozen=True)
class Parts:
    """`bases` and `qualities` are text. `comments` are FASTQ's, which a record keeps as a leading CO tag."""

    fields: NDArray[Any]
    names: Column
    comments: Column
    cigars: Column
    bases: Column
    qualities: Column
    tags: Column

    @classmethod
    def unaligned(cls, titles: Column, bases: Column, qualities: Column) -> Parts:
        """Raises `BadRow`. A title is a name, perhaps followed by a blank and a comment."""
        name_sizes = titles.find(_BLANKS)
        require(name_sizes <= MAX_NAME_BYTES, "metadata", f"the name is longer than {MAX_NAME_BYTES} bytes")
        require(bases.find(_NOT_BASES) == bases.sizes, "base", "the sequence has a character that is no base")
        require(bases.sizes == qualities.sizes, "qual", "the sequence and its qualities differ in length")
        require(qualities.find(_NOT_QUALITIES) == qualities.sizes, "qual", "a quality is not from ! to ~")
        fields = np.zeros(len(titles), FIELDS)
        for name in ("contig", "position", "mate_contig", "mate_position"):
            fields[name] = -1
        fields["flag"] = UNMAPPED
        names, comments, nothing = titles.before(name_sizes), titles.after(name_sizes + 1), titles.before(0)
        return cls(fields, names, comments, nothing, bases, qualities, nothing)

    @classmethod
    def of(cls, records: Records) -> Parts:
        fields = records.fields
        rest = Column(records.data, records.starts, records.sizes).after(NAME)
        lengths = fields["length"].astype(np.int64)
        pieces = []
        for sizes in (fields["name_size"], 4 * fields["operations"].astype(int), (lengths + 1) // 2, lengths):
            pieces.append(rest.before(sizes))
            rest = rest.after(sizes)
        names, cigars, codes, scores = pieces
        bases = Column.blank(lengths)
        _unpack_bases(codes.data, codes.starts, lengths, bases.data)
        text = rest.after(len(_COMMENT_TAG)).where(rest.before(len(_COMMENT_TAG)).equals(_COMMENT_TAG))
        ends = text.find(_NUL)
        comments = text.before(ends).where(ends < text.sizes)
        tags = rest.after((comments.sizes + 4) * (comments.sizes > 0))
        qualities = scores.translated(_TO_SYMBOLS)
        return cls(fields, names.before(names.sizes - 1), comments, cigars, bases, qualities, tags)

    def take(self, rows: Any) -> Parts:
        return Parts(**{name: column[rows] for name, column in vars(self).items()})

    def titles(self, suffixes: Column | bytes = b"") -> Column:
        return side_by_side(
            [self.names, suffixes, Column.constant(b" ", self.comments.sizes > 0), self.comments]
        )

    def turned(self) -> Parts:
        """Reverse and complement the reads on the reverse strand: from BAM's way to as sequenced, or back."""
        turned = self.fields["flag"] & REVERSE > 0
        if not turned.any():
            return self
        bases = either(turned, self.bases.where(turned).translated(_COMPLEMENTS).reversed(), self.bases)
        qualities = either(turned, self.qualities.where(turned).reversed(), self.qualities)
        return replace(self, bases=bases, qualities=qualities)

    def records(self) -> Records:
        """Raises `BadRow`."""
        fields = self.fields.copy()
        fields["name_size"], fields["length"] = self.names.sizes + 1, self.bases.sizes
        fields["operations"] = self.cigars.sizes // 4
        codes = Column.blank((self.bases.sizes + 1) // 2)
        _pack_bases(self.bases.data, self.bases.starts, self.bases.sizes, codes.data)
        has_comment = self.comments.sizes > 0
        comments = [
            Column.constant(_COMMENT_TAG, has_comment),
            self.comments,
            Column.constant(b"\0", has_comment),
        ]
        fixed = Column.packed(fields.view(np.uint8), np.full(len(fields), NAME))
        scores = self.qualities.translated(_TO_SCORES)
        whole = side_by_side([fixed, self.names, b"\0", self.cigars, codes, scores, *comments, self.tags])
        require(whole.sizes <= MAX_RECORD_BYTES, "base", f"the read needs over {MAX_RECORD_BYTES >> 20} MiB")
        records = Records(whole.data, offsets_of(whole.sizes))
        fields["size"] = whole.sizes - 4
        fields["bin"] = bin_numbers(*smallest_bins(fields["position"], reference_ends(records)), 5) & 0xFFFF
        whole.data[whole.starts[:, None] + np.arange(16)] = fields.view(np.uint8).reshape(-1, NAME)[:, :16]
        return records


def smallest_bins(starts: NDArray[Any], ends: Ints) -> tuple[Ints, Ints]:
    """For each stretch, the smallest bin that holds it: its height above the 16 kb bins, and its column."""
    first, last = starts.astype(np.int64) >> 14, (ends - 1) >> 14
    heights = np.searchsorted(8 ** np.arange(8), first ^ last, side="right")
    return heights, first >> 3 * heights


def bin_numbers(heights: Ints, columns: Ints, depth: int) -> Ints:
    """Bins are numbered row by row, from the one that holds everything down to row `depth`."""
    return np.where(heights < depth, (8 ** np.maximum(depth - heights, 0) - 1) // 7 + columns, 0)


@lean_kernel
def _unpack_bases(data: Bytes, starts: Ints, lengths: Ints, out: Bytes) -> None:
    for row in range(len(starts)):
        codes, pairs = data[starts[row] :], lengths[row] // 2
        for i in range(pairs):
            out[2 * i], out[2 * i + 1] = _LETTER_OF[codes[i] >> 4], _LETTER_OF[codes[i] & 15]
        if lengths[row] % 2:
            out[2 * pairs] = _LETTER_OF[codes[pairs] >> 4]
        out = out[lengths[row] :]


@lean_kernel
def _pack_bases(data: Bytes, starts: Ints, lengths: Ints, out: Bytes) -> None:
    for row in range(len(starts)):
        letters, pairs = data[starts[row] :], lengths[row] // 2
        for i in range(pairs):
            out[i] = _CODE_OF[letters[2 * i]] << 4 | _CODE_OF[letters[2 * i + 1]]
        if lengths[row] % 2:
            out[pairs] = _CODE_OF[letters[2 * pairs]] << 4
        out = out[(lengths[row] + 1) // 2 :]
