"""Groups as keys. UTF-8 never has the bytes FE and FF, so they can mean "no group" and "the word follows"."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tailrace.words.text.strings import Strings

NO_GROUP, _WORD_FOLLOWS = b"\xfe", b"\xff"


def group_keys(groups: pa.Array) -> Strings:
    return Strings.from_arrow(groups.cast(pa.large_binary()).fill_null(NO_GROUP))


def group_names(keys: Strings) -> pa.Array:
    import pyarrow.compute as pc

    names = keys.to_arrow(pa.binary())
    return pc.if_else(pc.equal(names, NO_GROUP), None, names).cast(pa.string())


def as_prefixes(keys: Strings) -> Strings:
    return keys.followed_by(Strings.repeated(_WORD_FOLLOWS, len(keys)))


def split_prefixes(keys: Strings) -> tuple[Strings, Strings]:
    """The groups and the words of keys that were made with `as_prefixes`."""
    marks = np.flatnonzero(keys.content == ord(_WORD_FOLLOWS)) + keys.offsets[0]
    groups = Strings.gather(keys.data, keys.offsets[:-1], marks)
    return groups, Strings.gather(keys.data, marks + 1, keys.offsets[1:])
