"""The time left of a workflow that is followed through its log, poll after poll."""

from __future__ import annotations

import numpy as np

from tailrace.progress.estimate.jobs import Floats, Jobs
from tailrace.progress.estimate.schedule import time_left
from tailrace.progress.snapshot import COMPLETE

#: Above this many jobs an estimate is costly and changes slowly, so it is kept until 1 % of it has passed.
_MANY_JOBS = 20_000


class Forecast:
    """`history` holds the jobs of an earlier run. With `same_order`, job N there is job N here."""

    def __init__(self, history: Jobs | None, *, same_order: bool) -> None:
        self._history, self._same_order = history, same_order
        self._latest: tuple[float, float] | None = None  # When it was made, and the seconds left then.

    def seconds_left(self, jobs: Jobs, now: float) -> float | None:
        if self._latest and len(jobs.state) > _MANY_JOBS:
            made_at, seconds = self._latest
            if 0 <= now - made_at < min(seconds / 100, 60):
                return seconds - (now - made_at)
        if self._history and len(jobs.state):
            left = time_left(jobs, self._earlier_seconds(jobs, self._history), self._history.slots)
        else:
            left = time_left(jobs)
        self._latest = None if left is None else (now, left)
        return left

    def _earlier_seconds(self, jobs: Jobs, history: Jobs) -> Floats:
        """Each job's own earlier time if the workflow has the same jobs, or else its category's mean."""
        means = {category.name: category.mean_seconds for category in history.categories()}
        by_category = np.array([means.get(name) for name in jobs.category_names], float)[jobs.category]
        if not self._same_order or len(jobs.state) != len(history.state):
            return by_category
        has_categories = len(jobs.category_names) > 1 and len(history.category_names) > 1
        if has_categories and _category_of_each(jobs) != _category_of_each(history):
            return by_category
        return np.where(history.state == COMPLETE, history.seconds, by_category)


def _category_of_each(jobs: Jobs) -> list[str]:
    return [jobs.category_names[code] for code in jobs.category.tolist()]
