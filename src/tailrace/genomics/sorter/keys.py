"""Read names as keys that compare as samtools' orders do, and the check that records are in order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import (
    FLAG,
    NAME,
    NAME_SIZE,
    READ1,
    READ2,
    SECONDARY,
    SUPPLEMENTARY,
    Reads,
    Records,
    uint16_at,
)
from tailrace.genomics.records.header import MAX_CONTIGS
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints, join_records
from tailrace.sdk.errors import shown
from tailrace.sdk.kernels import lean_kernel

#: Stands for contig -1, which sorts last.
UNPLACED = MAX_CONTIGS

_ZERO = ord("0")
_ORDER_WORDS = {"coordinate": "coordinate", "natural": "name (-n)", "lexicographical": "name (-N)"}


def longest_name(records: Records) -> int:
    return int(records.data[records.starts + NAME_SIZE].max(initial=1))


def _name_bytes(records: Records, order: str) -> tuple[Bytes, NDArray[np.bool_]]:
    """A row of bytes for each record, the last of which ranks its flags; and which columns vary."""
    natural = order == "natural"
    keys = np.zeros((len(records), longest_name(records) * (1 + natural) + 2), np.uint8)
    varying = np.zeros(keys.shape[1], np.bool_)
    _encode_names(records.data, records.starts, natural, keys, varying)
    return keys, varying


def name_words(records: Records, order: str) -> list[Ints]:
    """The keys as int64 words, the most significant first. What all names share is left out."""
    keys, varying = _name_bytes(records, order)
    columns = np.flatnonzero(varying)
    words = np.zeros((max(1, -(-len(columns) // 7)), len(records)), np.int64)
    _pack_columns(keys, columns, words)
    return list(words)


def checked_order(reads: Reads, order: str, advice: str) -> Iterator[Records]:
    """Refuse records that are out of order. Ties may be in any order, as other tools leave them."""
    done, last = 0, list[Records]()
    for batch in reads.batches:
        if order == "coordinate":
            fields = join_records([records.fields for records in (*last, batch)])
            keys: NDArray[Any] = fields["contig"].astype(np.int64) % (UNPLACED + 1) << 32
            keys += np.where(fields["contig"] < 0, 0, fields["position"].astype(np.int64) + 1)
        else:
            names = np.ascontiguousarray(_name_bytes(Records.join([*last, batch]), order)[0][:, :-1])
            keys = names.view(f"S{names.shape[1]}").ravel()
        for row in np.flatnonzero(keys[1:] < keys[:-1])[:1].tolist():
            records = Records.join([*last, batch])
            cause = f"{shown(records.name(row + 1))} belongs before {shown(records.name(row))}"
            place = f"record {done - len(last) + row + 2:,}"
            raise InputError(reads.source, f"not sorted by {_ORDER_WORDS[order]}: {cause}. {advice}", place)
        done, last = done + len(batch), [batch.take(np.array([len(batch) - 1]))]
        yield batch


@lean_kernel
def _encode_name(name: Bytes, natural: bool, key: Bytes) -> None:
    """In natural order, a number is "0", its count of digits without leading zeros, and two digits a byte."""
    at = size = 0
    while name[at]:
        if not (natural and _ZERO <= name[at] <= _ZERO + 9):
            key[size] = name[at]
            at, size = at + 1, size + 1
            continue
        while name[at] == _ZERO:
            at += 1
        digits = 0
        while _ZERO <= name[at] <= _ZERO + 9:
            key[size + 2 + digits // 2] |= (name[at] & 15) << (~digits & 1) * 4
            at, digits = at + 1, digits + 1
        key[size], key[size + 1] = _ZERO, digits
        size += 2 + (digits + 1) // 2


@lean_kernel
def _encode_names(data: Bytes, starts: Ints, natural: bool, keys: Bytes, varying: Any) -> None:
    for row in range(len(starts)):
        key, flag = keys[row], uint16_at(data, starts[row] + FLAG)
        _encode_name(data[starts[row] + NAME :], natural, key)
        key[-1] = flag & (READ1 | READ2) | (flag & SECONDARY) >> 3 | (flag & SUPPLEMENTARY) >> 8
        for column in range(len(key)):
            varying[column] |= key[column] != keys[0, column]


@lean_kernel
def _pack_columns(keys: Bytes, columns: Ints, words: Ints) -> None:
    """Seven bytes to a word, so that none is negative."""
    for row in range(len(keys)):
        for number in range(len(columns)):
            words[number // 7, row] = words[number // 7, row] << 8 | keys[row, columns[number]]
