"""How many documents have each length. Few lengths are distinct, so quantiles are exact and can be merged."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Ints
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.words.counting.counts import Counts
from tailrace.words.counting.groups import as_prefixes, group_keys, group_names
from tailrace.words.profiles.summary import Bin, Lengths
from tailrace.words.text.strings import Strings

MEASURES = ("bytes", "characters", "lines", "tokens", "words")  # In alphabetical order, to be searched.

_PERCENTS = (0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100)
# A key is a big-endian number: the measure's index above the length.
_LENGTH_BITS = 32


def count_lengths(lengths: Mapping[str, Ints]) -> Counts:
    numbers = [MEASURES.index(measure) << _LENGTH_BITS | values for measure, values in lengths.items()]
    distinct, documents = np.unique(np.concatenate(numbers), return_counts=True)
    return Counts.of(_as_keys(distinct), documents)


def _as_keys(numbers: Ints) -> Strings:
    return Strings.from_rows(numbers.astype(">i8").view(np.uint8).reshape(-1, 8))


def _from_keys(keys: Strings) -> tuple[Ints, Ints]:
    return np.divmod(keys.content.view(">i8").astype(np.int64), 1 << _LENGTH_BITS)


def length_columns(keys: Strings) -> list[pa.Array]:
    measures, lengths = _from_keys(keys)
    names = Strings.of([measure.encode() for measure in MEASURES]).take(measures)
    return [names.to_arrow(pa.string()), to_arrow(lengths)]


def length_keys(measures: pa.Array, lengths: pa.Array) -> Strings:
    coded = measures.dictionary_encode()
    indices = np.searchsorted(MEASURES, coded.dictionary.to_pylist())[to_numpy(coded.indices)]
    return _as_keys(indices << _LENGTH_BITS | to_numpy(lengths))


def without_measure(counts: Counts, measure: str) -> Counts:
    return counts.take(np.flatnonzero(_from_keys(counts.keys)[0] != MEASURES.index(measure)))


def count_group_lengths(prefixes: Strings, lengths: Ints) -> Counts:
    """A key is a group's prefix, and then a length as eight bytes."""
    return Counts.of(prefixes.followed_by(_as_keys(lengths)), 1).summed()


def group_length_columns(keys: Strings) -> list[pa.Array]:
    starts, stops = keys.offsets[:-1], keys.offsets[1:]
    lengths = _from_keys(Strings.gather(keys.data, stops - 8, stops))[1]
    return [group_names(Strings.gather(keys.data, starts, stops - 9)), to_arrow(lengths)]


def group_length_keys(groups: pa.Array, lengths: pa.Array) -> Strings:
    return as_prefixes(group_keys(groups)).followed_by(_as_keys(to_numpy(lengths)))


def describe_lengths(counts: Counts, wanted: Iterable[str]) -> dict[str, Lengths]:
    measures, lengths = _from_keys(counts.keys)
    chosen = {measure: measures == MEASURES.index(measure) for measure in wanted}
    return {measure: _describe(lengths[rows], counts.count[rows]) for measure, rows in chosen.items()}


def _describe(lengths: Ints, documents: Ints) -> Lengths:
    if not len(lengths):
        return Lengths(total=0, quantiles={}, histogram=[])
    at_or_below = np.cumsum(documents)
    ranks = [-(-int(at_or_below[-1]) * percent // 100) for percent in _PERCENTS]
    quantiles = lengths[np.searchsorted(at_or_below, ranks)].tolist()
    return Lengths(
        total=int(lengths @ documents),
        quantiles=dict(zip(map(str, _PERCENTS), quantiles, strict=True)),
        histogram=list(_bins(lengths, documents)),
    )


def _bins(lengths: Ints, documents: Ints) -> Iterator[Bin]:
    """0, 1, 2 to 3, 4 to 7 and so on, from the shortest document's bin to the longest's."""
    for bits in range(int(lengths[0]).bit_length(), int(lengths[-1]).bit_length() + 1):
        low, high = (1 << bits) // 2, (1 << bits) - 1
        yield Bin(low=low, high=high, documents=int(documents[(low <= lengths) & (lengths <= high)].sum()))
