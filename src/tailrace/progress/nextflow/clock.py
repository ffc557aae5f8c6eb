"""Nextflow's timestamps, which have no year and name the month in the user's language."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from tailrace.progress.log_file import MAX_ZONE_GAP

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
#: Backwards, far enough to find 29 February. Forwards, half a year: a longer gap is a clock set back.
_DAYS_SEARCHED = {-1: 8 * 366, 1: 183}


class Clock:
    """The first record is from the latest such day before the file's last write. Later ones follow on."""

    def __init__(self, last_write: Callable[[], float]) -> None:
        self._last_write = last_write
        self._day: date | None = None
        self._hour: tuple[str, str, str] | None = None
        self._hour_began: float | None = None

    def seconds(self, month: str, day: str, hour: str, minute: str, second: str) -> float | None:
        """As Unix seconds, in this machine's time zone. None if there is no such day."""
        if (month, day, hour) != self._hour:
            self._hour, self._hour_began = (month, day, hour), None
            if found := self._find_day(_number_of(month), int(day)):
                self._day, self._hour_began = found, datetime.combine(found, time(int(hour))).timestamp()
        return None if self._hour_began is None else self._hour_began + 60 * int(minute) + float(second)

    def _find_day(self, month: int | None, day: int) -> date | None:
        if self._day is None:
            start, step = date.fromtimestamp(self._last_write() + MAX_ZONE_GAP), -1
        else:  # Threads log out of order, so a record may be from just before midnight.
            start, step = self._day - timedelta(1), 1
        days = (start + timedelta(step * number) for number in range(_DAYS_SEARCHED[step]))
        return next((found for found in days if found.day == day and month in (None, found.month)), None)


def _number_of(month: str) -> int | None:
    """None for a name that is not like the English one. The day and the file's time then tell the month."""
    name = re.findall(r"\d+|[a-z]+|$", month.lower().rpartition(" ")[2])[0]
    if name.isdecimal():
        return int(name)
    name = "sep" if name == "sept" else name
    return _MONTHS.index(name) + 1 if name in _MONTHS else None
