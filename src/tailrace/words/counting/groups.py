"""Groups as keys. UTF-8 never has the bytes FE and FF, so they can mean "no group" and "the word follows"."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.words.counting.counts import Counts
from tailrace.words.text.strings import Strings, present_rows

NO_GROUP, _WORD_FOLLOWS = b"\xfe", b"\xff"
GROUP_FIGURES = (
    "documents",
    "null_documents",
    "empty_documents",
    "bytes",
    "words",
    "distinct_words",
    "tokens",
)


def group_figures(groups: Strings, **figures: Any) -> Counts:
    """Rows of the groups table. The figures that are not given are zero."""
    return Counts.of(groups, *(figures.get(name, 0) for name in GROUP_FIGURES))


def group_keys(groups: pa.Array) -> Strings:
    names = Strings.from_arrow(groups)
    if not groups.null_count:
        return names
    rows = np.where(present_rows(groups), np.arange(len(groups)), len(groups))
    return Strings.concat([names, Strings.of([NO_GROUP])]).take(rows)


def group_names(keys: Strings) -> pa.Array:
    is_present = np.ones(len(keys), np.bool_)
    filled = np.flatnonzero(keys.lengths)
    is_present[filled] = keys.data[keys.offsets[filled]] != ord(NO_GROUP)
    stops = np.where(is_present, keys.offsets[1:], keys.offsets[:-1])
    return Strings.gather(keys.data, keys.offsets[:-1], stops).to_arrow(pa.string(), is_present)


def as_prefixes(keys: Strings) -> Strings:
    return keys.followed_by(Strings.repeated(_WORD_FOLLOWS, len(keys)))


def split_prefixes(keys: Strings) -> tuple[Strings, Strings]:
    """The groups and the words of keys that were made with `as_prefixes`."""
    marks = np.flatnonzero(keys.content == ord(_WORD_FOLLOWS)) + keys.offsets[0]
    groups = Strings.gather(keys.data, keys.offsets[:-1], marks)
    return groups, Strings.gather(keys.data, marks + 1, keys.offsets[1:])
