"""Units done and total, counted by the work and read by whoever shows them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise


class Meter:
    """A counter that any thread may advance. It does no I/O, so it is cheap to call per block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.label = ""
        self.unit = ""
        self.done = 0
        self.total: int | None = None
        #: The shares of the whole step at which this count begins and ends.
        self.phase = (0.0, 1.0)
        self._later_phases: list[tuple[float, float]] = []

    def plan_phases(self, weights: Sequence[float] = (1,), task: int = 0, tasks: int = 1) -> None:
        """Give the usual times of the next counts, which together are one of the step's equal `tasks`."""
        ends = [(task + end / sum(weights)) / tasks for end in accumulate(weights, initial=0)]
        with self._lock:
            self._later_phases = list(pairwise(ends))
            self.done, self.phase = 0, self._later_phases[0]

    def start(self, total: int | None, unit: str, label: str | None = None) -> None:
        """Begin counting towards `total` (None if unknown) of `unit`, such as "bytes" or "reads"."""
        with self._lock:
            self.done, self.total, self.unit = 0, total, unit
            self.phase = self._later_phases.pop(0) if self._later_phases else self.phase
            self.label = self.label if label is None else label

    def advance(self, units: int = 1) -> None:
        with self._lock:
            self.done += int(units)

    def __str__(self) -> str:
        if not self.total:
            return f"{self.done:,} {self.unit}"
        return f"{self.done:,} of {self.total:,} {self.unit} ({self.done / self.total:.0%})"
