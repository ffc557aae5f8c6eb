"""The recent starts and ends of a run's jobs, from which its rate and its parallelism follow."""

from __future__ import annotations

from collections import deque

import numpy as np

from tailrace.progress.estimate.jobs import Floats
from tailrace.progress.snapshot import RATE_EVENTS, per_minute

#: The parallelism that the next jobs can expect is the mean over this many starts and ends.
RECENT_EVENTS = 4000


class Activity:
    def __init__(self) -> None:
        self.in_use = self.peak = 0  #: Slots. A job takes one, or one for each of its threads.
        #: The time of each start or end, the slots in use after it, and whether a job completed.
        self._recent: deque[tuple[float, int, bool]] = deque(maxlen=RECENT_EVENTS)

    @property
    def last_time(self) -> float | None:
        return self._recent[-1][0] if self._recent else None

    def add(self, time: float, slots: int, *, is_completion: bool = False) -> None:
        """`slots` is negative for an end."""
        self.in_use += slots
        self.peak = max(self.peak, self.in_use)
        self._recent.append((time, self.in_use, is_completion))

    def widen_last_start(self, slots: int) -> None:
        self.add(self._recent.pop()[0], slots)

    def current_rate(self) -> float | None:
        window = list(self._recent)[-RATE_EVENTS:]
        completions = sum(is_completion for _, _, is_completion in window[1:])
        return per_minute(completions, window[-1][0] - window[0][0]) if window else None

    def mean_parallelism(self, now: float) -> float:
        if not self._recent:
            return 1.0
        times, in_use, _ = np.array(self._recent, float).T
        return mean_parallelism(in_use, np.diff(times, append=now))


def mean_parallelism(in_use: Floats, seconds: Floats) -> float:
    """The mean allows for the slots that stand idle while jobs wait for others, or for the scheduler."""
    weights = np.maximum(seconds, 0)
    weights[: np.argmax(in_use >= 0.8 * in_use.max())] = 0  # The ramp up does not come again.
    return max(float(np.average(in_use, weights=weights + 1e-9)), 1.0)
