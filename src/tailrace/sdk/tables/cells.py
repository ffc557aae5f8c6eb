"""Read one cell as people and spreadsheets spell it. A ValueError's text completes "'the value' ..."."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

#: What programs and spreadsheets put in a number or time column that has no value.
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-"})

_SPREADSHEET_TEXT = re.compile(r'="(.*)"|\'(.*)')
_SPACE_GROUPED = re.compile(r"[-+]?\d{1,3}(?:[ \xa0\u202f'’]\d{3})+(?:[.,]\d*)?")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,'’ \xa0\u202f]+(?:[eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})\b")
_FRACTION = re.compile(r"(?<=:\d\d)[.,]\d+")
_ROUNDED = "looks rounded by a spreadsheet, so its last digits are lost. Export the column as text"


def bare(cell: str) -> str:
    """A cell without padding, or the marks that make a spreadsheet keep it as text."""
    text = cell.strip().strip("\u200b\ufeff").replace("\u2212", "-")
    match = _SPREADSHEET_TEXT.fullmatch(text)
    return (match[1] or match[2] or "") if match else text


def _grouped(text: str, mark: str) -> bool:
    group = re.escape(_other(mark))
    return bool(re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({re.escape(mark)}\d*)?", text))


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _evident_mark(text: str) -> str | None:
    """The decimal mark, if this number can be read in one way only."""
    if _EITHER_WAY.fullmatch(text):
        return None
    for mark in ".,":
        if _grouped(text, mark) or re.fullmatch(rf"[-+]?\d*{re.escape(mark)}\d+([eE][-+]?\d+)?", text):
            return mark
    return None


def evident_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that a column shows. One of text shows none, though a cell may look like a number."""
    marks, values = set(), [text for text in map(bare, cells) if text.lower() not in NO_VALUE]
    texts = sum(not _NUMBER_LIKE.fullmatch(text) for text in values)
    for text in values if 2 * texts < len(values) else []:
        if ("." in text or "," in text) and (mark := _evident_mark(text)):
            marks.add(mark)
    return marks


def _normal_number(text: str, mark: str | None) -> str:
    if _SPACE_GROUPED.fullmatch(text):
        text = re.sub(r"[^-+.,\d]", "", text)
    mark = _evident_mark(text) or mark
    if mark is None and _EITHER_WAY.fullmatch(text):
        raise ValueError("could hold a decimal mark or a thousands mark. Write it with no thousands mark")
    mark = mark or "."
    text = (text.replace(_other(mark), "") if _grouped(text, mark) else text).replace(mark, ".")
    if len(text) > 400 or not _PLAIN_NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    return text


def parse_float(text: str, mark: str | None) -> float:
    value = float(_normal_number(text, mark))
    if not math.isfinite(value):
        raise ValueError("is too large")
    return value


def _whole(text: str, mark: str | None, lowest_rounded: int, limit: int) -> int:
    number = _normal_number(text, mark)
    value = Decimal(number)
    if value != value.to_integral_value():
        raise ValueError("is not a whole number")
    shortened = "e" in number.lower() and abs(value) >= lowest_rounded and int(value.as_tuple().exponent) > 0
    if shortened or (not number.lstrip("+-").isdigit() and abs(value) > 2**53):
        raise ValueError(_ROUNDED)
    if not -(2**63) <= value < limit:
        raise ValueError("does not fit in 64 bits")
    return int(value)


def parse_integer(text: str, mark: str | None) -> int:
    # Spreadsheets show a number of twelve digits or more in the short form.
    return _whole(text, mark, 10**11, 2**63)


def parse_id(text: str, mark: str | None) -> int:
    """A signed or unsigned 64-bit id, as the signed number with the same bits."""
    value = _whole(text, mark, 0, 2**64)
    return value - 2**64 if value >= 2**63 else value


def find_day_first(cells: Iterable[str]) -> bool | None:
    """Whether dates such as 02/05/2022 start with the day, if any of them shows it."""
    dates = filter(None, (_NUMERIC_DATE.match(bare(cell)) for cell in cells))
    seen = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[3])) > 12}
    return seen.pop() if len(seen) == 1 else None


def parse_time(text: str, day_first: bool | None, coarse: bool) -> datetime:
    """A date and time, in UTC if it names a zone, to the nearest microsecond."""
    if _PLAIN_NUMBER.fullmatch(text):
        raise ValueError("is a number, not a time. Write it as 2026-01-31 13:45:00")
    fraction = _FRACTION.search(text)
    microseconds = round(Decimal("0." + fraction[0][1:]) * 10**6) if fraction else 0
    moment = _parse_whole_seconds(_FRACTION.sub("", text), day_first)
    if not coarse and not re.search(r"\d:\d\d:\d\d|T\d{6}", text):
        raise ValueError("has no seconds, which spreadsheets drop. Write it as 2026-01-31 13:45:00")
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return moment + timedelta(microseconds=microseconds)


def _parse_whole_seconds(text: str, day_first: bool | None) -> datetime:
    from dateutil import parser

    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if date := _NUMERIC_DATE.match(text):
        day_first = True if date[2] == "." else day_first  # Nobody who writes dots puts the month first.
        first, second = int(date[1]), int(date[3])
        if day_first is None and first != second and max(first, second) <= 12:
            raise ValueError("could have the day or the month first. Write it as 2026-01-31 13:45:00")
    try:
        # Two defaults that give two answers show that a part of the date is missing.
        one, other = (
            parser.parse(text[:80], default=default, dayfirst=bool(date and day_first), tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if one == other:
            return one
    except (ValueError, OverflowError):
        pass
    raise ValueError("is not a date and time. Write it as 2026-01-31 13:45:00")


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(name)  # CST and its kind name several zones.
    return offset
