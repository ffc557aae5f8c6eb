"""What `compare` returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

#: From this `drift` on, a comparison counts as a change.
ALARM = 0.1


@dataclass(frozen=True)
class ServiceChange:
    service: str
    score: float  #: From 0 to 1. It ranks the services, and is no probability.
    reasons: list[str]  #: The strongest first.
    examples: list[str]  #: Ids of traces in the later period that show the reasons.


@dataclass(frozen=True)
class Comparison:
    drift: float  #: From 0 to 1: the size of the largest change that chance cannot explain.
    changed: bool
    services: list[ServiceChange]  #: Every service of either period, the likeliest cause first.
    #: The `traces` and `spans` of each period.
    before: dict[str, int]
    after: dict[str, int]
    warnings: list[str]

    #: In ISO 8601: the window that has the change, and for which the services are ranked. None if unchanged.
    began: str | None = None
    ended: str | None = None
    throughout: bool = False  #: The window is all of the later period.
    cause: str | None = None  #: The first service, unless nothing changed or the cause is unclear.

    def headline(self) -> str:
        if not self.changed:
            return f"no clear change (drift {self.drift:.2f})"
        when = (
            f" {from_to(self.began, self.ended)}" if self.began and self.ended and not self.throughout else ""
        )
        suspects = [change.service for change in self.services[:3] if change.score]
        return f"changed{when} (drift {self.drift:.2f}); {blame(self.cause, suspects)}"

    def as_dict(self) -> dict[str, Any]:
        """What `tailrace traces compare --json` prints."""
        return asdict(self)


def from_to(began: str, ended: str) -> str:
    """Both are in ISO 8601 and in UTC."""
    start, end = (moment[:19].replace("T", " ") for moment in (began, ended))
    return f"from {start} to {end.removeprefix(start[:11])} UTC"


def blame(cause: str | None, suspects: list[str]) -> str:
    if cause is not None:
        return f"the likeliest cause is {cause}"
    return "the cause is unclear" + (f" (look at {', '.join(suspects)})" if suspects else "")
