"""Make new records from old ones, with other names or tags."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import NAME, Records, put_bytes, uint16_at
from tailrace.genomics.records.columns import Column, side_by_side
from tailrace.genomics.records.tags import tag_end
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.kernels import lean_kernel


def tag_set(names: Iterable[str]) -> NDArray[np.bool_]:
    """A set of two-letter tags, in the form that `without_tags` takes."""
    members = np.zeros(1 << 16, np.bool_)
    members[[int.from_bytes(name.encode(), "little") for name in names]] = True
    return members


def names_of(records: Records) -> Column:
    return Column(records.data, records.starts + NAME, records.fields["name_size"].astype(np.int64) - 1)


def tags_of(records: Records) -> Column:
    return Column(records.data, records.starts, records.sizes).after(_tag_places(records))


def _tag_places(records: Records) -> Ints:
    fields = records.fields
    lengths, operations = fields["length"].astype(np.int64), fields["operations"].astype(np.int64)
    return lengths + (lengths + 1) // 2 + 4 * operations + fields["name_size"] + NAME


def without_tags(tags: Column, unwanted: NDArray[np.bool_]) -> Column:
    """From a malformed tag on, a row is kept as it is."""
    out, sizes = np.empty(tags.sizes.sum(), np.uint8), np.empty(len(tags), np.int64)
    _drop_tags(tags.data, tags.starts, tags.sizes, unwanted, out, sizes)
    return Column.packed(out, sizes)


def tags_among(tags: Column) -> NDArray[np.bool_]:
    """The `tag_set` of all tags that any row has."""
    members = tag_set([])
    _note_tags(tags.data, tags.starts, tags.sizes, members)
    return members


def rebuilt(
    records: Records,
    *,
    names: Column | None = None,
    tags: Sequence[Column | bytes] | None = None,
    emptied: NDArray[np.bool_] | None = None,
) -> Records:
    """`tags` are put end to end. The records that are `emptied` lose their CIGAR, bases and qualities."""
    fields, whole = records.fields.copy(), Column(records.data, records.starts, records.sizes)
    names = names_of(records) if names is None else names
    tags = [tags_of(records)] if tags is None else tags
    # A body starts with the NUL that ends the name.
    bodies = whole.before(_tag_places(records)).after(fields["name_size"].astype(np.int64) + NAME - 1)
    if emptied is not None:
        bodies = bodies.before(np.where(emptied, 1, bodies.sizes))
        fields["length"][emptied] = fields["operations"][emptied] = 0
    tag_sizes = sum(len(part) if isinstance(part, bytes) else part.sizes for part in tags)
    fields["name_size"], fields["size"] = names.sizes + 1, NAME - 4 + names.sizes + bodies.sizes + tag_sizes
    fixed = Column.packed(fields.view(np.uint8), np.full(len(fields), NAME))
    joined = side_by_side([fixed, names, bodies, *tags])
    return Records(joined.data, offsets_of(joined.sizes))


@lean_kernel
def _drop_tags(
    data: Bytes, starts: Ints, sizes: Ints, unwanted: NDArray[np.bool_], out: Bytes, kept: Ints
) -> None:
    written = 0
    for row in range(len(starts)):
        at, end, first = starts[row], starts[row] + sizes[row], written
        while at < end:
            after = tag_end(data, at, end)
            if after > end or not unwanted[uint16_at(data, at)]:
                written = put_bytes(out, written, data[at : min(after, end)])
            at = after
        kept[row] = written - first


@lean_kernel
def _note_tags(data: Bytes, starts: Ints, sizes: Ints, members: NDArray[np.bool_]) -> None:
    for row in range(len(starts)):
        at, end = starts[row], starts[row] + sizes[row]
        while at + 2 <= end:
            members[uint16_at(data, at)] = True
            at = tag_end(data, at, end)
