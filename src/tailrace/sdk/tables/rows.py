"""A batch of a table's rows, and its columns as typed Arrow arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailrace.sdk.arrow import to_arrow_mask
from tailrace.sdk.errors import InputError, InputErrors, shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables import cells
from tailrace.sdk.tables.csv_layout import column_key


class Problems:
    """Collects errors, so that the user hears of all of them at once."""

    def __init__(self, limit: int = 20) -> None:
        self.limit = limit
        self.total = 0
        self._kept: list[tuple[str, int, InputError]] = []

    def add(self, error: InputError, line: int = 0) -> None:
        self.total += 1
        self._kept.append((error.file, line, error))
        if len(self._kept) > self.limit:
            self._kept.remove(max(self._kept, key=lambda kept: kept[:2]))

    def raise_if_any(self) -> None:
        errors = [error for *_, error in sorted(self._kept, key=lambda kept: kept[:2])]
        if errors:
            raise errors[0] if self.total == 1 else InputErrors(errors, self.total)


@dataclass
class Source:
    """What the batches of one file share."""

    path: Location
    line_word: str  #: "line" in a CSV file, "row" in parquet.
    decimal_marks: Mapping[str, str | None] = field(default_factory=dict)
    day_first: dict[str, bool | None] = field(default_factory=dict)

    def mark(self, name: str) -> str | None:
        return self.decimal_marks.get(column_key(name), ".")


@dataclass(frozen=True)
class Rows:
    """Some rows of a table. A bad cell raises at once, or, given `problems`, is noted and reads as null."""

    source: Source
    #: As stored: text in a CSV file, where null means that the row was short.
    columns: Mapping[str, pa.Array]
    find_lines: Callable[[], NDArray[np.int64]]
    problems: Problems | None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def lines(self) -> NDArray[np.int64]:
        """The line on which each row starts (in parquet, its number), from 1."""
        return self.find_lines()

    def filter(self, mask: Any) -> Rows:
        keep = _as_mask(mask)
        if keep.all():
            return self
        chosen = to_arrow_mask(keep)
        kept = {name: column.filter(chosen) for name, column in self.columns.items()}
        return replace(self, columns=kept, find_lines=lambda: self.lines()[keep])

    def refuse(self, mask: Any, name: str, cause: str | Callable[[int], str]) -> None:
        """Report the cells of column `name` where `mask` is true. `cause` completes "'the value' ..."."""
        rows = np.flatnonzero(_as_mask(mask))
        if not len(rows):
            return
        problems, lines = self.problems or Problems(), self.lines()
        for row in rows[: problems.limit].tolist():
            value = self.columns[name][row].as_py()
            subject = "the cell" if value in (None, "") else shown(value)
            reason = cause if isinstance(cause, str) else cause(row)
            place = f"{self.source.line_word} {lines[row]}, column {name}"
            problems.add(InputError(self.source.path, f"{subject} {reason.rstrip('.')}.", place), lines[row])
        problems.total += max(0, len(rows) - problems.limit)
        if self.problems is None:
            problems.raise_if_any()

    def text(self, name: str, *, optional: bool = False) -> pa.Array:
        """Literal text, never null. Unless `optional`, a CSV row that ends before the column is refused."""
        column = self._as_text(name)
        if not column.null_count:
            return column
        if not optional and self.source.line_word == "line":
            self.refuse(column.is_null(), name, "is missing: the row has too few cells")
        return column.fill_null("")

    def integers(self, name: str, *, optional: bool = False) -> pa.Array:
        """int64. With `optional`, here and below, an empty cell is null and no error."""
        column = _try_cast(self.columns[name], pa.int64())
        if column is None:
            column = self._parse(name, pa.int64(), cells.parse_integer, self.source.mark(name), optional)
        else:
            self._require(column, name, optional)
        return column

    def ids(self, name: str, *, optional: bool = False) -> pa.Array:
        """64-bit ids, signed or unsigned, as int64 with the same bits. Rounded ids are refused."""
        column = _try_cast(self.columns[name], pa.int64())
        if column is None and (unsigned := _try_cast(self.columns[name], pa.uint64())) is not None:
            column = unsigned.view(pa.int64())
        if column is None:
            return self._parse(name, pa.int64(), cells.parse_id, self.source.mark(name), optional)
        self._require(column, name, optional)
        if not column.null_count:
            cause = "ends in zeros like all long ids here: a spreadsheet kept 15 digits. Export them as text"
            self.refuse(_cut_to_15_digits(np.from_dlpack(column).view(np.int64)), name, cause)
        return column

    def floats(self, name: str, *, optional: bool = False) -> pa.Array:
        """Finite float64, parsed exactly."""
        stored, mark = self.columns[name], self.source.mark(name)
        column = _try_cast(stored, pa.float64() if mark == "." else pa.int64())
        if column is None or pc.all(pc.is_finite(column)).as_py() is False:
            return self._parse(name, pa.float64(), cells.parse_float, mark, optional)
        self._require(column, name, optional)
        return column.cast(pa.float64(), safe=False)

    def times(self, name: str, *, optional: bool = False, coarse: bool = False) -> pa.Array:
        """timestamp[us] with no zone; times that name one become UTC. `coarse` allows no seconds."""
        stored = self.columns[name]
        typed = pa.types.is_timestamp(stored.type)
        if typed or (pa.types.is_string(stored.type) and (coarse or _all_have_seconds(stored))):
            for zone in (None, "UTC"):
                if (column := _try_cast(stored, pa.timestamp("us", zone))) is not None:
                    self._require(column, name, optional)
                    return column.cast(pa.timestamp("us"))
        if self.source.day_first.get(name) is None:
            self.source.day_first[name] = cells.find_day_first(
                self.text(name, optional=True).unique().tolist()
            )

        def parse(text: str, day_first: bool | None) -> Any:
            return cells.parse_time(text, day_first, coarse)

        return self._parse(name, pa.timestamp("us"), parse, self.source.day_first[name], optional)

    def _as_text(self, name: str) -> pa.Array:
        stored = self.columns[name]
        try:
            return stored.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cause = f"holds {stored.type}, which cannot be read as text or numbers."
            raise InputError(self.source.path, cause, f"column {name}") from None

    def _require(self, column: pa.Array, name: str, optional: bool) -> None:
        if column.null_count and not optional:
            self.refuse(column.is_null(), name, "has no value")

    def _parse(
        self, name: str, kind: pa.DataType, parse: Callable[[str, Any], Any], hint: Any, optional: bool
    ) -> pa.Array:
        """The slow way, once for each distinct spelling."""
        encoded = self._as_text(name).fill_null("").dictionary_encode()
        values: list[Any] = []
        causes: dict[int, str] = {}
        for code, cell in enumerate(encoded.dictionary.tolist()):
            text, value = cells.bare(cell), None
            try:
                if text.lower() not in cells.NO_VALUE:
                    value = parse(text, hint)
                elif not optional:
                    causes[code] = "has no value"
            except (ValueError, OverflowError) as error:
                causes[code] = str(error)
            values.append(value)
        codes = encoded.indices.to_numpy()
        self.refuse(np.isin(codes, list(causes)), name, lambda row: causes[codes[row]])
        return pa.array(values, kind).take(encoded.indices)


def _as_mask(mask: Any) -> NDArray[np.bool_]:
    if isinstance(mask, pa.Array | pa.ChunkedArray):
        return mask.fill_null(False).to_numpy(zero_copy_only=False)
    return np.asarray(mask, bool)


def _try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow's quick, strict conversion, or None if any cell needs the slow one."""
    if pa.types.is_floating(column.type) and pa.types.is_integer(kind):
        largest = pc.max(pc.abs(column)).as_py()
        if largest and largest > 2**53:  # A float this large has lost digits.
            return None
    if pa.types.is_string(column.type) and pc.min(pc.binary_length(column)).as_py() == 0:
        # Without Python scalars, which make pyarrow import pandas.
        column = pc.if_else(
            pc.binary_length(column).cast(pa.bool_()), column, pa.nulls(len(column), column.type)
        )
    # Arrow formats an error for every bad cell, so a column of them is best found out early.
    for part in (column[:64], column):
        try:
            converted = part.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
    return converted


def _all_have_seconds(column: pa.Array) -> bool:
    return (pc.min(pc.binary_length(column)).as_py() or 0) >= len("2026-01-31 13:45:00")


def _cut_to_15_digits(ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The ids of 18 digits or more, if they end in zeros too often, and only there, for it to be chance."""
    long = np.abs(ids) >= 10**17
    sample = np.unique(ids[long][:256])
    rounded = len(sample) >= 3 and not (sample % 1000).any() and (sample // 10**6 % 10**6).all()
    return long & rounded & (ids % 1000 == 0) if rounded else np.zeros(0, bool)
