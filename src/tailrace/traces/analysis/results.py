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

    def headline(self) -> str:
        if not self.changed:
            return f"no clear change (drift {self.drift:.2f})"
        return f"changed (drift {self.drift:.2f}); the likeliest cause is {self.services[0].service}"

    def as_dict(self) -> dict[str, Any]:
        """What `tailrace traces compare --json` prints."""
        return asdict(self)
