"""A workflow's jobs as columns: what each source hands to the estimator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailrace.progress.snapshot import ABORTED, COMPLETE, MAX_LISTED, Category, Counts

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Jobs:
    """Each array has one entry per job. Of the jobs that are ready, the last starts first."""

    state: NDArray[np.int8]
    seconds: Floats  #: How long it took, or has run so far.
    started: Floats
    category: NDArray[np.int32]
    category_names: Sequence[str]
    #: A gate is a set of parents. Jobs share them, so a barrier between m and n jobs costs m + n, not m * n.
    gate: NDArray[np.int32]
    gates: Sequence[Sequence[int]] | None  #: None if the dependencies are unknown.
    slots: float  #: How many jobs have been seen to run at once.
    cores: Indexes | None = None  #: How many slots each job takes, if that is not always one.
    is_instant: NDArray[np.bool_] | None = None  #: Jobs that are known to do no work.

    def having(self, state: int) -> Indexes:
        return np.flatnonzero(self.state == state)

    def categories(self) -> list[Category]:
        """Progress by category, in the order of their first jobs."""
        size, states = len(self.category_names), ABORTED + 1
        tally = np.bincount(self.category * states + self.state, minlength=size * states).reshape(-1, states)
        seconds = np.bincount(self.category, np.where(self.state == COMPLETE, self.seconds, 0), size)
        present, firsts = np.unique(self.category, return_index=True)
        found = []
        for code in present[np.argsort(firsts)][:MAX_LISTED]:
            counts = Counts(*[*tally[code].tolist(), int(tally[code].sum())])
            mean = float(seconds[code]) / counts.complete if seconds[code] else None
            found.append(Category(self.category_names[code], counts, counts.complete / counts.total, mean))
        return found
