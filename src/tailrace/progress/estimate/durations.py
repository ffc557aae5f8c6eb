"""How long the unfinished jobs may take, learnt from the other jobs and from an earlier run.

A duration is the job's *scale* times a *ratio*. The scale is what was to be expected of the job, and each
category has its own distribution of ratios. That is a Kaplan-Meier curve: short jobs finish first, so the
finished ones alone would flatter the rest, and a running job counts as "at least this long".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailrace.progress.estimate.jobs import Floats, Indexes, Jobs
from tailrace.progress.snapshot import COMPLETE, RUNNING

_SHORTEST = 1e-3  # Seconds. Logs in whole seconds are full of zeros, which have no logarithm.
_LATEST_JOBS = 2000  # Enough for a curve, and few enough to follow a machine whose speed drifts.
_HISTORY_WEIGHT = 4.0  # An earlier run counts for as much as this many jobs of today's.
_MAX_CURVES = 200  # The categories beyond the largest so many share one curve.

# A run ends with its longest job, so a curve with an unbounded tail would dominate every estimate.
# These limits gave the least error on log-normal, Pareto, exponential and two-humped durations.
_TAIL_JOBS = 5
_MAX_TAIL = 0.4
_TAIL_CUT = 0.3


class _Curve:
    """The share of jobs that outlast each ratio, with a power-law tail past the longest seen."""

    def __init__(self, ratios: Floats, has_ended: NDArray[np.bool_], weights: Floats) -> None:
        order = np.lexsort((~has_ended, ratios))
        self._ratios, weights = ratios[order], weights[order]
        at_risk = np.cumsum(weights[::-1])[::-1]
        ended = weights * has_ended[order]
        # Adding half a job to those at risk leaves some chance that the next job is the longest yet.
        self._survival = np.cumprod(1 - ended / (at_risk + 0.5))
        # The tail's exponent is Hill's estimate from the longest few jobs that ended, and any still longer.
        start = np.searchsorted(np.cumsum(ended), ended.sum() - _TAIL_JOBS)
        excess = np.log(self._ratios[start:] / self._ratios[start]) @ weights[start:]
        self._tail = min((excess + _MAX_TAIL / 2) / (ended[start:].sum() + 1), _MAX_TAIL)

    def draw(self, at_least: Floats, chances: Floats) -> Floats:
        """The ratios at the given chances of survival, among jobs that have lasted `at_least`."""
        passed = np.searchsorted(self._ratios, at_least, side="right")
        survival = chances * np.append(1.0, self._survival)[passed]
        index = np.searchsorted(-self._survival, -survival)
        in_tail = np.clip(survival / self._survival[-1], _TAIL_CUT, 1) ** -self._tail
        return np.maximum(self._ratios[np.minimum(index, len(self._ratios) - 1)], at_least) * in_tail


@dataclass(frozen=True)
class Durations:
    jobs: Jobs
    #: Each job's time in an earlier run, or NaN.
    earlier: Floats

    def draw(self, wanted: Indexes, plays: int) -> Floats:
        """Seconds that the wanted jobs still need: one row for each play, the same at every call."""
        rng = np.random.default_rng(0)
        drawn = np.empty((plays, len(self.jobs.state)))
        is_wanted = np.zeros(len(self.jobs.state), bool)
        is_wanted[wanted] = True
        ages = np.where(self.jobs.state == RUNNING, self.jobs.seconds, 0)
        typical, slowdown = self._typical_seconds(), self._slowdown()
        for members in self._groups():
            chosen = members[is_wanted[members]]
            if not len(chosen):
                continue
            scale, curve = self._fit(members, typical, slowdown)
            scale = scale[is_wanted[members]]
            # Each job gets an even spread of chances over the plays, which steadies their median.
            strata = rng.permuted(np.tile(np.arange(plays)[:, None], len(chosen)), axis=0)
            chances = (strata + 1 - rng.random(strata.shape)) / plays
            drawn[:, chosen] = scale * curve.draw(ages[chosen] / scale, chances) - ages[chosen]
        return np.maximum(drawn[:, wanted], 0)

    def _groups(self) -> list[Indexes]:
        category = self.jobs.category
        sizes = np.bincount(category)
        rank = np.argsort(np.argsort(-sizes, kind="stable"))
        group = np.minimum(rank, _MAX_CURVES)[category]
        order = np.argsort(group, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)

    def _typical_seconds(self) -> float:
        """The guess for a kind of job that has never been seen: the geometric mean of all others."""
        known = np.where(self.jobs.state == COMPLETE, self.jobs.seconds, self.earlier)
        return float(np.exp(_log(known[~np.isnan(known)]).mean()))

    def _slowdown(self) -> float:
        """How much longer jobs take today than in the earlier run, as a logarithm."""
        both = (self.jobs.state == COMPLETE) & ~np.isnan(self.earlier)
        if not both.any():
            return 0.0
        change = _log(self.jobs.seconds[both].sum()) - _log(self.earlier[both].sum())
        # Short jobs say little about long ones, so the evidence is weighed by time.
        evidence = self.earlier[both].sum() / max(float(np.nanmean(self.earlier)), _SHORTEST)
        return float(change * evidence / (evidence + _HISTORY_WEIGHT))

    def _fit(self, members: Indexes, typical: float, slowdown: float) -> tuple[Floats, _Curve]:
        state, seconds = self.jobs.state[members], np.maximum(self.jobs.seconds[members], _SHORTEST)
        earlier = _log(self.earlier[members]) + slowdown
        known, has_ended = ~np.isnan(earlier), state == COMPLETE
        scale, prior = np.ones(len(members)), np.empty(0)
        if known.any():
            centre = earlier[known].mean()
            offsets = np.where(known, earlier - centre, 0)
            scale = np.exp(centre + _persistence(offsets[has_ended], _log(seconds[has_ended])) * offsets)
            prior = (np.exp(earlier) / scale)[known]
            prior = prior[:: len(prior) // _LATEST_JOBS + 1]
        seen = np.flatnonzero(has_ended | (state == RUNNING))
        seen = seen[np.argsort(self.jobs.started[members[seen]])]
        seen = seen[-(_LATEST_JOBS + 3 * np.count_nonzero(state == RUNNING)) :]
        if not known.any() and not has_ended[seen].any():
            # No job of this category has ended. Guess that the oldest running one is halfway through.
            prior = np.array([max(typical, 2 * seconds[seen].max(initial=0))])
        return scale, _Curve(
            np.concatenate([seconds[seen] / scale[seen], prior]),
            np.concatenate([has_ended[seen], np.ones(len(prior), bool)]),
            np.concatenate([np.ones(len(seen)), np.full(len(prior), _HISTORY_WEIGHT) / len(prior)]),
        )


def _persistence(earlier: Floats, today: Floats) -> float:
    """How far jobs that were slow in the earlier run are slow today: a regression slope, drawn towards 1."""
    if not len(earlier):
        return 1.0
    earlier, today = earlier - earlier.mean(), today - today.mean()
    belief = _HISTORY_WEIGHT * earlier.var() + 1e-9
    return float(np.clip((earlier @ today + belief) / (earlier @ earlier + belief), 0, 1))


def _log(seconds: Floats) -> Floats:
    return np.log(np.maximum(seconds, _SHORTEST))
