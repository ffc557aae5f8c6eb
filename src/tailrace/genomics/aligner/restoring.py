"""Give aligned records back what the aligner did not see: their tags and, for snap, their names and order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from tailrace.genomics.readers.fastq import fastq_for_program, serial_names, serial_numbers
from tailrace.genomics.records.batches import (
    FLAG,
    NAME,
    PAIRED,
    QC_FAILED,
    READ2,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
    Records,
)
from tailrace.genomics.records.columns import Column, either
from tailrace.genomics.records.editing import names_of, rebuilt, tag_set, tags_among, tags_of, without_tags
from tailrace.genomics.records.parts import Parts
from tailrace.sdk.arrays import Array, Bytes, Ints

# The standard tags that describe an earlier alignment, or that are laid out along the strand that it chose.
_OUTDATED = [
    *("AM", "AS", "CC", "CG", "CP", "H0", "H1", "H2", "HI", "IH", "MC", "MD", "MQ", "NH", "NM", "PG", "PQ"),
    *("SA", "SM", "UQ", "ms", "BD", "BI", "BQ", "E2", "OQ", "U2"),
]
# Aligners' own tags. On a read that is not mapped, a sequencer may have given these names other meanings.
_FROM_ALIGNERS = tag_set(
    [
        *("QS", "TS", "X0", "X1", "XA", "XG", "XN", "XO", "XS"),
        *("cm", "cs", "de", "do", "dt", "dv", "nn", "pa", "rl", "s1", "s2", "tp", "zd"),
    ]
)
# Base modifications count along the whole read, so they are wrong for a record that has only a part of it.
MODIFICATIONS = tag_set(["MM", "ML", "MN", "Mm", "Ml"])
_SNAP_OWN = tag_set(["PG", "RG", "PL", "PU", "LB", "SM"])
_DISTANCE = tag_set(["NM"])


class Restorer:
    """One thread sends reads through `as_fastq`, and another takes the aligner's output through `restored`.

    If the aligner does not keep the order, each read goes out under its serial number in place of its name.
    """

    def __init__(self, *, keeps_order: bool, read_group: str | None, drops_comments: bool) -> None:
        self.sent = self.received = 0
        self._keeps_order, self._in_flight = keeps_order, deque[Records]()
        self._unwanted = tag_set([*_OUTDATED, *["RG"] * bool(read_group), *["CO"] * drops_comments])
        self._group_tag = f"RGZ{read_group}\0".encode(errors="surrogateescape") if read_group else b""

    def as_fastq(self, batch: Records) -> Bytes:
        parts = Parts.of(batch).turned()
        names = parts.names
        if not self._keeps_order:
            serials = self.sent + np.arange(len(batch))
            serials -= (serials % 2) * (batch.fields["flag"] & PAIRED > 0)  # Mates must have one name.
            names = serial_names(serials)
        self._in_flight.append(batch)
        self.sent += len(batch)
        return fastq_for_program(names, parts)

    def restored(self, aligned: Iterable[Records]) -> Iterator[Records]:
        """Stops early if the aligner returns more reads than were sent, which the counts then show."""
        originals, first = None, 0
        for batch in aligned if self._keeps_order else _in_serial_order(aligned):
            # A read's other records follow its primary one.
            serials = self.received - 1 + np.cumsum(_is_primary(batch))
            self.received = int(serials[-1]) + 1
            if self.received > self.sent:
                return
            while len(batch):
                while originals is None or serials[0] >= first + len(originals):
                    first, originals = first + len(originals or ()), self._in_flight.popleft()
                count = int(np.searchsorted(serials, first + len(originals)))
                yield self._restore(batch[:count], originals, serials[:count] - first)
                batch, serials = batch[count:], serials[count:]

    def _restore(self, aligned: Records, originals: Records, rows: Ints) -> Records:
        lengths, flags = originals.fields["length"][rows], originals.fields["flag"][rows]
        aligned.data[aligned.starts[flags & QC_FAILED > 0] + FLAG + 1] |= QC_FAILED >> 8
        own, carried = tags_of(aligned), tags_of(originals)[rows]
        added = b""
        if not self._keeps_order:
            own, added = without_tags(own, _SNAP_OWN), self._group_tag
            is_unmapped = aligned.fields["flag"] & UNMAPPED > 0  # snap gives these a distance of -1.
            own = without_in(is_unmapped, own, _DISTANCE)
        carried = without_tags(carried, self._unwanted)
        if carried.sizes.any():
            carried = without_in(flags & UNMAPPED == 0, carried, _FROM_ALIGNERS)
            carried = without_in(aligned.fields["length"] != lengths, carried, MODIFICATIONS)
            carried = _without_clashes(carried, own)
        elif self._keeps_order and lengths.all():
            return aligned[:]
        return rebuilt(
            aligned, names=names_of(originals)[rows], tags=[own, added, carried], emptied=lengths == 0
        )


def without_in(chosen: Array, tags: Column, unwanted: Array) -> Column:
    """`without_tags`, in the chosen rows only."""
    return either(chosen, without_tags(tags.where(chosen), unwanted), tags)


def _without_clashes(carried: Column, own: Column) -> Column:
    """Where a record has a tag from the aligner, it does not get the read's tag of that name."""
    for tag in np.flatnonzero(tags_among(carried) & tags_among(own)):
        clash = np.arange(1 << 16) == tag
        has_own = without_tags(own, clash).sizes < own.sizes
        carried = without_in(has_own, carried, clash)
    return carried


def _is_primary(records: Records) -> Array:
    return records.fields["flag"] & (SECONDARY | SUPPLEMENTARY) == 0


def _in_serial_order(batches: Iterable[Records]) -> Iterator[Records]:
    """Hold records back until all before them have come."""
    held: list[Records] = []
    # A held record's key is twice its read's number, and one more if it is not primary.
    keys, done = np.zeros(0, np.int64), 0
    for batch in batches:
        serials = serial_numbers(batch.data, batch.starts + NAME)
        is_second = batch.fields["flag"] & (PAIRED | READ2) == PAIRED | READ2
        held, keys = [*held, batch], np.append(keys, 2 * (serials + is_second) + ~_is_primary(batch))
        arrived = np.sort(keys[keys % 2 == 0]) // 2
        complete = done + int(np.count_nonzero(arrived == done + np.arange(len(arrived))))
        # The next batch may bring more records of the last read.
        complete = min(complete, int(serials[-1]))
        if complete > done:
            records, order = Records.join(held), np.argsort(keys, kind="stable")
            count = np.count_nonzero(keys < 2 * complete)
            yield records.take(order[:count])
            held, keys, done = [records.take(order[count:])], keys[order[count:]], complete
    if len(keys):
        yield Records.join(held).take(np.argsort(keys, kind="stable"))
