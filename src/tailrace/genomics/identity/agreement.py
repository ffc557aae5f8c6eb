"""Whether two sets of allele counts are one individual's. Counts are arrays by allele and site.

If they are, the reads at a site fall to either side by chance, whatever the ploidy or the tumour's purity. So
the chance that one side lacks an allele is known exactly, and two individuals lack alleles far more often.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from tailrace.sdk.arrays import Array

SAME, DIFFERENT, NOT_CHECKED = "same", "different", "not checked"
FEWEST_SITES = 20

#: Deeper counts are scaled down to this, so that a stray read does not hide that an allele is absent.
_DEPTH = 30
_FEWEST_READS, _AGREEING_DEPTH = 3, 4
_LOWEST_ERROR_RATE = 0.001
#: Errors pass for an allele at under one site in e to this power, and the verdict allows for such sites.
_SURPRISE, _FALSE_SITES = 10, 2e-5
_FEWEST_DIFFERENCES, _STANDARD_ERRORS = 10, 5
#: Siblings differ at about 0.45 of the sites that vary between them, and in both directions at about 0.18.
_DIFFERING_SHARE, _TWO_WAY_SHARE, _NEGLIGIBLE_SHARE = 0.15, 0.08, 0.03
_SITES_IN_A_REGION = 25


@dataclass(frozen=True)
class Agreement:
    verdict: str
    sites: int
    percent: float | None  #: The estimated share of those sites at which the two have the same alleles.


def error_rate(counts: Array) -> float:
    """The share of wrong bases, from the sites that seem to have one allele."""
    depths = counts.sum(axis=0, dtype=np.int64)
    others = depths - counts.max(axis=0)
    is_plain = (depths >= _AGREEING_DEPTH) & ((others <= 1) | (5 * others < depths))
    return max(float(others @ is_plain) / max(float(depths @ is_plain), 1), _LOWEST_ERROR_RATE)


def is_allele(reads: Array, depths: Array, errors: float, least_share: float) -> Array:
    """Whether so many reads of one base are too many for errors, by Chernoff's bound."""
    expected = np.maximum(depths, 1) * errors / 3
    surprise = reads * np.log(np.maximum(reads / expected, 1)) - reads + expected
    return (
        (reads >= np.maximum(least_share * depths, _FEWEST_READS))
        & (reads > expected)
        & (surprise > _SURPRISE)
    )


def scaled(reads: Array, depths: Array, limit: int) -> tuple[Array, Array]:
    """Reads and depths, as if no depth were over `limit`."""
    kept = np.minimum(depths, limit)
    return np.rint(reads * kept / np.maximum(depths, 1)).astype(np.int64), kept


def log_choose(total: Array, chosen: Array) -> Array:
    """Minus infinity where there is no such choice."""
    factorials = np.append(0, np.cumsum(np.log(np.arange(1, int(total.max(initial=0)) + 1))))
    inside = np.clip(chosen, 0, total)
    ways = factorials[total] - factorials[inside] - factorials[total - inside]
    return np.where(inside == chosen, ways, -np.inf)


def compare(first: Array, second: Array, errors: float, positions: int, *, allows_loss: bool) -> Agreement:
    """Sites are in the genome's order, and were found among `positions`.

    With `allows_loss`, one side may have lost alleles over whole regions, as a tumour does.
    """
    alleles = np.argsort(first + second, axis=0, kind="stable")[2:]
    (rare, common), (other_rare, other_common) = (np.take_along_axis(c, alleles, 0) for c in (first, second))
    depths, other_depths = rare + common, other_rare + other_common
    varies = is_allele(rare + other_rare, depths + other_depths, errors, 0)
    (rare, depths), (other_rare, other_depths) = (
        scaled(rare, depths, _DEPTH),
        scaled(other_rare, other_depths, _DEPTH),
    )
    both, both_depths = rare + other_rare, depths + other_depths
    varies &= (np.minimum(depths, other_depths) > 0) & (both >= np.maximum(0.1 * both_depths, _FEWEST_READS))
    agreeing = np.count_nonzero(
        (np.minimum(depths, other_depths) >= _AGREEING_DEPTH) & (20 * both <= both_depths)
    )
    seen = _lacking(*(values[varies] for values in (rare, depths, other_rare, other_depths)))
    chances = (
        _chances()[:, depths[varies], other_depths[varies], both[varies]] if varies.any() else seen * 0.0
    )
    excess = seen - chances
    differences, weight = float(excess[2].sum()), float((1 - chances[2]).sum())
    deviation, total = float(np.sqrt(np.abs(chances[2] @ (1 - chances[2])))), weight + agreeing
    least = max(_FEWEST_DIFFERENCES + _FALSE_SITES * positions, _STANDARD_ERRORS * deviation)
    verdict = NOT_CHECKED
    if differences >= max(least, _DIFFERING_SHARE * weight):
        verdict = _verdict_with_loss(excess, weight) if allows_loss else DIFFERENT
    elif total >= FEWEST_SITES and differences <= max(_DIFFERING_SHARE * weight, _NEGLIGIBLE_SHARE * total):
        verdict = SAME
    percent = (
        None if verdict == NOT_CHECKED else round(100 * float(np.clip(1 - differences / total, 0, 1)), 1)
    )
    return Agreement(verdict, int(varies.sum() + agreeing), percent)


def _verdict_with_loss(excess: Array, weight: float) -> str:
    """In any one region, only one of two tissues has lost alleles. Two individuals both lack some there."""
    regions = np.array_split(excess[:2], max(1, excess.shape[1] // _SITES_IN_A_REGION), axis=1)
    two_way = sum(max(float(region.sum(axis=1).min()), 0) for region in regions)
    if two_way >= max(_TWO_WAY_SHARE * weight, _FEWEST_DIFFERENCES / 2):
        return DIFFERENT
    return SAME if weight >= FEWEST_SITES and two_way <= 0.75 * _TWO_WAY_SHARE * weight else NOT_CHECKED


def _lacking(rare: Array, depths: Array, other_rare: Array, other_depths: Array) -> Array:
    """Whether the first lacks one of the two alleles, whether the second does, and whether either does."""
    first, second = np.broadcast_arrays(
        (rare == 0) | (rare == depths), (other_rare == 0) | (other_rare == other_depths)
    )
    return np.stack([first, second, first | second])


@cache
def _chances() -> Array:
    """The chances of `_lacking` for one individual, by the two depths and the rare allele's reads in both."""
    depths, other_depths, both, rare = np.ogrid[: _DEPTH + 1, : _DEPTH + 1, : 2 * _DEPTH + 1, : _DEPTH + 1]
    ways = np.exp(log_choose(depths, rare)) * np.exp(log_choose(other_depths, both - rare))
    lacking = _lacking(rare, depths, both - rare, other_depths)
    return np.stack([(ways * kind).sum(axis=-1) for kind in lacking]) / np.maximum(ways.sum(axis=-1), 1)
