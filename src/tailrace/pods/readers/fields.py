"""Read one field of a batch of rows in the package's units, refusing what Kubernetes would."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailrace.pods.batches.columns import holds, mismatches
from tailrace.pods.manifests import rules
from tailrace.pods.readers.layouts import Layout
from tailrace.pods.readers.units import DATES, QUANTITY, UNITS, parse_quantity
from tailrace.sdk.tables.files import Rows

#: NaN stands for an empty cell, or for one that was refused.
Numbers: TypeAlias = NDArray[np.float64]

#: In MiB this is just under the 2**63 bytes that a quantity can hold.
MAX_AMOUNT = 1e12
MAX_WORKERS = 100_000
#: Over 300 years. Larger times are in a finer unit than the layout says.
MAX_SECONDS = 1e10
#: Kubernetes allows 256 KiB in all. The rest is left for keys and for our own annotations.
_ANNOTATION_BYTES = 224 << 10
_KUBECTL_EMPTY = "<none>"
_NO_VALUE = ("", "none", "unknown", "null", "nan", "nat", "na", "n/a", "\\N")


def breaks(texts: pa.Array, rule: rules.Rule) -> NDArray[np.bool_]:
    too_long = pc.binary_length(texts).fill_null(0).to_numpy() > rule.longest
    return too_long | mismatches(texts, rule.pattern)


def null_if_empty(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _as_numbers(array: pa.Array) -> Numbers:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Fields:
    rows: Rows
    layout: Layout

    def __contains__(self, field: str) -> bool:
        return field in self.layout.columns

    def is_empty(self, field: str) -> NDArray[np.bool_]:
        return self.matches(self.layout.columns[field], _NO_VALUE)

    def with_defaults(self) -> Fields:
        columns = dict(self.rows.columns)
        for field, default in self.layout.defaults.items():
            column = self.layout.columns[field]
            words = self._word(column)
            columns[column] = pc.if_else(pc.equal(words, _KUBECTL_EMPTY), None, words).fill_null(default)
        return Fields(replace(self.rows, columns=columns), self.layout)

    def just(self, field: str) -> Fields:
        column = self.layout.columns[field]
        return Fields(replace(self.rows, columns={column: self.rows.columns[column]}), self.layout)

    def only(self, mask: NDArray[np.bool_]) -> Fields:
        return Fields(self.rows.filter(mask), self.layout)

    def matches(self, column: str, patterns: Sequence[str]) -> NDArray[np.bool_]:
        """Which cells match one of the patterns in any letter case. `*` stands for any text."""
        choices = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
        expression = re.compile(choices, re.IGNORECASE | re.DOTALL)
        return holds(self._word(column).fill_null(""), lambda word: bool(expression.fullmatch(word)))

    def refuse(self, mask: Any, field: str, cause: Any) -> None:
        self.rows.refuse(mask, self.layout.columns[field], cause)

    def names(self) -> pa.Array:
        """The names as they will be written. Whether they are valid depends on the whole list."""
        layout, column = self.layout, self.layout.columns["name"]
        if layout.name_digits is None:
            names = self._word(column).fill_null("")
        else:
            numbers = self.rows.ids(column)
            self.refuse(pc.less(numbers, 0), "name", "is negative, or too large for an id")
            names = pc.utf8_lpad(numbers.cast(pa.string()), layout.name_digits, "0")
        for suffix in layout.name_suffixes:
            names = pc.binary_join_element_wise(names, self._word(suffix), "-", null_handling="skip")
        if layout.tidy_names:
            names = pc.utf8_trim(pc.replace_substring_regex(pc.ascii_lower(names), "[^a-z0-9]+", "-"), "-")
        return pc.binary_join_element_wise(layout.name_prefix, names, "") if layout.name_prefix else names

    def number(self, field: str, *, optional: bool = False) -> Numbers:
        return _as_numbers(self.rows.floats(self.layout.columns[field], optional=optional))

    def count(self, field: str, lowest: int, highest: int, *, optional: bool = False) -> Numbers:
        values = _as_numbers(self.rows.integers(self.layout.columns[field], optional=optional))
        return self.within(values, field, lowest, highest)

    def within(self, values: Numbers, field: str, lowest: float, highest: float) -> Numbers:
        outside = (values < lowest) | (values > highest)
        self.refuse(outside, field, f"is not between {lowest:,.0f} and {highest:,.0f}")
        return np.where(outside, np.nan, values)

    def amount(self, field: str, quantity: str, *, optional: bool = False) -> Numbers:
        """Whole millicores or MiB, rounded to the nearest."""
        unit = self.layout.unit(quantity)
        values = (
            self._quantities(field, optional) if unit == QUANTITY else self.number(field, optional=optional)
        )
        scale = UNITS[quantity][unit]
        rounded = np.floor(self._bounded(values, field, MAX_AMOUNT / scale) * scale + 0.5)
        if quantity != "cpu":  # Such as `512m`, which Kubernetes reads as half a byte.
            self.refuse((values > 0) & (rounded == 0), field, "is under half a MiB. Is it in another unit?")
        return rounded

    def _quantities(self, field: str, optional: bool) -> Numbers:
        encoded = self.word(field).fill_null("").dictionary_encode()
        codes, spellings = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        values = np.array([parse_quantity(text) for text in spellings], float)[codes]
        excused = np.array([optional and not text for text in spellings], bool)[codes]
        self.refuse(np.isnan(values) & ~excused, field, "is not a quantity such as 500m, 2 or 16Gi")
        return values

    def seconds(self, field: str, epoch: float) -> Numbers:
        """A time or a duration in seconds. Dates count from the epoch."""
        unit = self.layout.unit("time")
        if unit != DATES or field == "duration":
            scale = UNITS["time"][unit]
            return self._bounded(self.number(field, optional=True), field, MAX_SECONDS / scale) * scale
        moments = self.rows.times(self.layout.columns[field], optional=True, coarse=True)
        values = _as_numbers(moments.cast(pa.int64())) / 1e6 - epoch
        outside = (values < 0) | (values > MAX_SECONDS)
        self.refuse(outside, field, "is before the epoch, or centuries after it")
        return np.where(outside, np.nan, values)

    def _bounded(self, values: Numbers, field: str, highest: float) -> Numbers:
        self.refuse(values < 0, field, "is negative")
        self.refuse(values > highest, field, "is too large. Is it in another unit?")
        return np.where((values < 0) | (values > highest), np.nan, values)

    def word(self, field: str) -> pa.Array:
        """Text without padding, or null for an empty cell."""
        return self._word(self.layout.columns[field])

    def label(self, column: str) -> pa.Array:
        """A log's text is kept as it is, and made valid when the manifests are written."""
        values = self._word(column)
        if not self.layout.is_log:
            self.rows.refuse(breaks(values, rules.LABEL_VALUE), column, rules.LABEL_VALUE.cause)
        return values

    def annotation(self, column: str) -> pa.Array:
        """Any text, exactly as it stands, or null for an empty cell."""
        values = (
            self._word(column) if column in self.layout.numeric else self.rows.text(column, optional=True)
        )
        longest = _ANNOTATION_BYTES // len(self.layout.annotations)
        cause = f"is longer than {longest:,} bytes, its share of what Kubernetes allows for annotations"
        self.rows.refuse(pc.greater(pc.binary_length(values), longest), column, cause)
        return null_if_empty(values)

    def _word(self, column: str) -> pa.Array:
        values = pc.utf8_trim_whitespace(self.rows.text(column, optional=True))
        if column in self.layout.numeric:
            values = pc.replace_substring_regex(values, r"^(\d+)[.,]0+$", r"\1")
        return null_if_empty(values)
