"""One difference between two periods, and the services that may have caused it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tailrace.sdk.summary import format_value
from tailrace.traces.analysis.behaviour import Behaviour
from tailrace.traces.spans import Name

#: Differences with a lower z score are not looked at.
MIN_Z = 1.0
#: What a call that is new, or an error that is gone, counts beside a change for the worse.
BENIGN = 2 / 3


@dataclass(frozen=True)
class Finding:
    #: Findings with the same topic, such as one service's calls, are taken to show one and the same event.
    topic: str
    text: str
    size: float  #: From 0 to 1.
    z: float
    #: For each service, how well it explains the difference, from 0 to 1.
    suspects: Mapping[str, float]
    find_examples: Callable[[], list[str]]


@dataclass(frozen=True)
class Periods:
    before: Behaviour
    after: Behaviour
    names: Sequence[Name]
    knows_errors: bool = True

    def service(self, operation: int) -> str:
        return self.names[operation][0]

    def name(self, operation: int) -> str:
        return "/".join(self.names[operation])


def suspects(*weights: tuple[str, float]) -> dict[str, float]:
    """A service that is named twice keeps its higher weight."""
    return dict(sorted(weights, key=lambda pair: pair[1]))


def milliseconds(value: float) -> str:
    return f"{format_value(float(f'{value:.3g}'))} ms"


def percent(share: float) -> str:
    return f"{100 * share:.0f} %" if share >= 0.095 or not share else f"{100 * share:.2g} %"
