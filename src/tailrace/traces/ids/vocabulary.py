"""The names that a run's spans use, and the ids that they get."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from tailrace.sdk.arrays import NONE, Array
from tailrace.sdk.errors import shown
from tailrace.traces.ids.maps import IdMaps, operation_key
from tailrace.traces.spans import Name

MAX_NAMES = 1_000_000
MAX_NAME_LENGTH = 16_384

#: How a name is used, apart from database rows: by how many spans, where first, and their lowest rank.
USAGE = np.dtype([("spans", "i8"), ("position", "i8"), ("rank", "i8")])


@dataclass(frozen=True)
class Vocabulary:
    """The ids of each name. Both are NONE for a name whose spans are set aside."""

    names: Sequence[Name]
    service_ids: Array
    operation_ids: Array

    @classmethod
    def numbered(cls, names: Sequence[Name], ids: IdMaps, admitted: Sequence[bool]) -> Vocabulary:
        pairs = (
            (ids.services[name[0]], ids.operations[operation_key(name)]) if is_admitted else (NONE, NONE)
            for name, is_admitted in zip(names, admitted, strict=True)
        )
        return cls(names, *np.fromiter(pairs, np.dtype((np.int64, 2)), len(names)).T)

    def code_of(self, name: Name) -> int:
        return self._codes[name]

    @cached_property
    def _codes(self) -> dict[Name, int]:
        return {name: code for code, name in enumerate(self.names)}


class NameCodes:
    """Numbers names by their place in a list, and adds new ones to it."""

    def __init__(self, names: list[Name] | None = None) -> None:
        self.names = [] if names is None else names
        self._codes = {name: code for code, name in enumerate(self.names)}

    def code_of(self, name: Name) -> int:
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def codes_of(self, names: Sequence[Name]) -> Array:
        codes = np.fromiter(map(self._codes.get, names, repeat(NONE)), np.int64, len(names))
        for index in np.flatnonzero(codes == NONE).tolist():
            codes[index] = self.code_of(names[index])
        return codes


def join_usage(codes: Array, usage: Array, count: int) -> Array:
    """One USAGE record for each of `count` names, from records of the names with these codes."""
    joined = np.zeros(count, USAGE)
    for field, combine in (("spans", np.add), ("position", np.minimum), ("rank", np.minimum)):
        column = np.full(count, 0 if combine is np.add else np.iinfo(np.int64).max)
        combine.at(column, codes, np.ascontiguousarray(usage[field]))
        joined[field] = column
    return joined


def describe_counts(counts: Counter[str], limit: int = 5) -> str:
    listed = ", ".join(f"{shown(name)} ({count:,})" for name, count in counts.most_common(limit))
    return listed + (f" and {len(counts) - limit:,} more" if len(counts) > limit else "")


def _plain_spelling(name: Name) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFKC", part).casefold().strip(" \t.") for part in name)


def name_warnings(names: Sequence[Name]) -> list[str]:
    warnings = []
    # Only a slash in a service's name can make two keys equal.
    keys = Counter(map(operation_key, names if any("/" in service for service, _ in names) else ()))
    if shared := [key for key, count in keys.items() if count > 1]:
        warnings.append(
            f"different services' operations share a key, and so an id: {', '.join(map(shown, shared[:5]))}. "
            "Take the slash out of the service's name to keep them apart."
        )
    hashes = np.fromiter((hash(_plain_spelling(name)) for name in names), np.int64, len(names))
    _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    spellings: dict[int, list[str]] = {}
    for index in np.flatnonzero(sizes[groups] > 1).tolist():
        spellings.setdefault(groups[index], []).append(operation_key(names[index]))
    if alike := [" and ".join(map(shown, group[:2])) for group in spellings.values()]:
        warnings.append(
            f"names that differ only in spelling are different operations: {', '.join(alike[:5])}."
        )
    return warnings
