"""Periods: the hours, days, weeks and months that partitions are named for, in the workspace's time zone.

Names sort by time. They follow the wall clock, so the hour that a change of the clocks skips has no
partition, and the hour that it repeats is one partition of two hours.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from tailrace.sdk.errors import UsageError, shown

Unit = Literal["hour", "day", "week", "month"]


class _Form(NamedTuple):
    name: str  #: For strftime.
    ending: str  #: Completes a name to an ISO 8601 date or time.
    longest: timedelta
    cron: str
    within: tuple[Unit, ...]  #: The units that are made of whole periods of this one.


_FORMS: dict[Unit, _Form] = {
    "hour": _Form("%Y-%m-%dT%H", "", timedelta(hours=1), "0 * * * *", ("hour", "day", "week", "month")),
    "day": _Form("%Y-%m-%d", "", timedelta(days=1), "0 0 * * *", ("day", "week", "month")),
    "week": _Form("%G-W%V", "-1", timedelta(days=7), "0 0 * * 1", ("week",)),
    "month": _Form("%Y-%m", "-01", timedelta(days=31), "0 0 1 * *", ("month",)),
}
_MOMENT = timedelta(microseconds=1)


@lru_cache(maxsize=1 << 16)
def _start(unit: Unit, name: str) -> datetime | None:
    form = _FORMS[unit]
    try:
        start = datetime.fromisoformat(name + form.ending)
    except ValueError:
        return None
    return start if start.strftime(form.name) == name and start.year < 9999 else None


def unit_of(name: str) -> Unit | None:
    """The unit that a partition is named for, if any."""
    return next((unit for unit in _FORMS if _start(unit, name)), None)


@dataclass(frozen=True)
class Period:
    """A feed's unit of time. Times without a zone are those of the wall clock."""

    unit: Unit
    zone: ZoneInfo

    @property
    def cron(self) -> str:
        return _FORMS[self.unit].cron

    @property
    def plural(self) -> str:
        return f"{self.unit}s"

    @property
    def per_week(self) -> int:
        return max(1, timedelta(days=7) // _FORMS[self.unit].longest)

    def fits_into(self, other: Period) -> bool:
        return other.unit in _FORMS[self.unit].within

    def has(self, name: str) -> bool:
        """Whether a partition is one of these periods, and not just a name."""
        return _start(self.unit, name) is not None

    def start(self, name: str) -> datetime:
        start = _start(self.unit, name)
        assert start is not None, name
        return start

    def end(self, name: str) -> datetime:
        return self.start(self.at(self.start(name) + _FORMS[self.unit].longest))

    def bounds(self, name: str) -> tuple[datetime, datetime]:
        """The period's first instant, and the first instant after it."""
        return self.start(name).replace(tzinfo=self.zone), self.end(name).replace(tzinfo=self.zone)

    def at(self, moment: datetime) -> str:
        """The period in which an instant, or a time of the wall clock, falls."""
        return (moment.astimezone(self.zone) if moment.tzinfo else moment).strftime(_FORMS[self.unit].name)

    def now(self) -> str:
        return self.at(datetime.now(self.zone))

    def back(self, name: str, count: int = 1) -> str:
        """The period that is `count` before this one."""
        while count:
            name = self.at(self.start(name) - _MOMENT)
            count -= self._exists(name)
        return name

    def last_ended(self) -> str:
        return self.back(self.now())

    def between(self, first: str, last: str) -> Iterator[str]:
        """Both ends are included."""
        while first <= last:
            if self._exists(first):
                yield first
            first = self.at(self.end(first))

    def covering(self, first: date | str, last: date | str) -> tuple[str, str]:
        """The first and last of these periods that overlap a range, whose ends may be of any unit."""
        ends = []
        for name in (str(first), str(last)):
            if (unit := unit_of(name)) is None:
                raise UsageError(
                    f"{shown(name)} is not a date such as 2026-01-31, or an hour, week or month."
                )
            ends.append(Period(unit, self.zone))
        return self.at(ends[0].start(str(first))), self.at(ends[1].end(str(last)) - _MOMENT)

    def _exists(self, name: str) -> bool:
        start, end = self.bounds(name)
        return start.timestamp() < end.timestamp()
