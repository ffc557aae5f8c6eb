"""Estimate the share of a sample's reads that come from another individual.

Where the sample has one allele, and the reference or another sample has a second, a contaminant shows as a
few reads of that second allele. A tumour that lost an allele looks alike, but only in some regions. So a
hidden Markov model lets the allele balance change along the genome, while contamination stays the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tailrace.genomics.identity.agreement import FEWEST_SITES, NOT_CHECKED, log_choose, scaled
from tailrace.sdk.arrays import Array

CLEAN, CONTAMINATED = "clean", "contaminated"

#: The share and the log-likelihood ratio from which a sample counts as contaminated.
_DOUBTED_SHARE, _CONVINCING = 0.025, 8
#: A larger share can mimic a tumour's uneven alleles. A true one shows clearly, so more is asked of it.
_LARGE_SHARE, _EVIDENCE_A_READ = 0.08, 0.004
#: Below this depth, a mixture of inbred lines with more than this share looks like a diploid.
_CLEAR_DEPTH, _CLEAR_SHARE = 20, 0.2
_SHARES = np.concatenate([np.arange(0, 0.06, 0.005), np.arange(0.06, 0.2, 0.01), np.arange(0.2, 0.51, 0.025)])
#: The states: the rarer allele's share at a region's heterozygous sites.
_BALANCES = np.array([0.5, 0.4, 0.33, 0.25, 0.2, 0.15, 0.1, 0.06, 0.03, 0])
_IS_SOUND = (_BALANCES > 0.3) | (_BALANCES == 0)
_HETEROZYGOUS_SHARES, _TILTED_SHARES = (0.2, 0.45, 0.7, 0.97), (0.75, 0.95)
_SITES_A_STEP, _SWITCHES = 2, np.array([0.01, 0.15])
#: Paralogues and misalignments give some sites any share of reads. Some errors are likelier than others.
_OUTLIERS, _ERROR_MARGIN = 0.03, 1.5
_LEAST_DEPTH, _LEAST_MEDIAN_DEPTH, _DEPTH, _REPEAT_FACTOR = 6, 8, 60, 3
_MOST_SITES, _SITES_FOR_RELATIVES = 1600, 4000
_OWN_SHARE, _FEWEST_READS = 0.25, 3
#: A sibling lacks about 0.3 of an individual's alleles at heterozygous sites.
_FOREIGN_SHARE = 0.15
#: Reads at which a contaminant would show, of which 5 % must be several.
_FEWEST_TELLING_READS = 150
#: What is assumed of a known allele's frequency, and as how many samples that assumption counts.
_USUAL_FREQUENCY, _PRIOR_SAMPLES = 0.35, 2


@dataclass(frozen=True)
class Contamination:
    verdict: str
    sites: int
    percent: float | None


def estimate_all(
    counts: Sequence[Array], is_reference: Array, errors: Sequence[float]
) -> Iterator[Contamination]:
    """For each sample of a delivery. Arrays are by allele and site."""
    doses = sum(map(_doses, counts), np.zeros(is_reference.shape))
    # A tumour's normal holds all of its alleles, and so does a mixture those of its contaminant, if weakly.
    is_held, is_held_fully = _are_held(counts, 0.02), _are_held(counts, 0.2)
    for number, own in enumerate(counts):
        holders, relatives = is_held[number], is_held[number] | is_held_fully[:, number]
        holders[number], relatives[number] = False, True
        held, related = (
            sum((_doses(counts[other]) for other in np.flatnonzero(chosen).tolist()), np.zeros(doses.shape))
            for chosen in (holders, relatives)
        )
        foreign, others = doses - related, np.count_nonzero(~relatives)
        # An allele that a holder has may be one that this sample's tumour cells have lost.
        known = np.where(held > 0, 0, foreign + _USUAL_FREQUENCY * is_reference)
        frequencies = (foreign + _PRIOR_SAMPLES * _USUAL_FREQUENCY) / (others + _PRIOR_SAMPLES)
        yield _estimate(own, known, frequencies, errors[number])


def _doses(counts: Array) -> Array:
    """Each allele's share of a sample's reads, where it is too large for errors or contamination."""
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    return np.where((shares >= _OWN_SHARE) & (counts >= _FEWEST_READS), shares, 0)


def _are_held(counts: Sequence[Array], least_share: float) -> Array:
    """For each two samples, whether nearly all alleles of the first are over that share in the second."""
    some = [own[:, :: 1 + own.shape[1] // _SITES_FOR_RELATIVES] for own in counts]
    is_deep = np.array([own.sum(axis=0) >= _LEAST_DEPTH for own in some])
    lacks = np.array([own <= least_share * own.sum(axis=0) for own in some]) & is_deep[:, None]
    rows = []
    for has in (_doses(own) > 0 for own in some):
        missing, mixed = lacks[:, has].sum(axis=1), is_deep[:, has.sum(axis=0) > 1].sum(axis=1)
        rows.append(missing <= _FOREIGN_SHARE * (mixed + missing))
    return np.array(rows)


def _estimate(counts: Array, known: Array, frequencies: Array, errors: float) -> Contamination:
    """`known` is above 0 for the alleles that a contaminant may have, with these `frequencies`."""
    major, columns = counts.argmax(axis=0), np.arange(counts.shape[1])
    known[major, columns] = 0
    second = known.argmax(axis=0)
    reads = counts[second, columns]
    depths = reads + counts[major, columns]
    used = np.flatnonzero((known[second, columns] > 0.1) & (depths >= _LEAST_DEPTH))
    median = float(np.median(depths[used])) if len(used) else 0
    used = used[depths[used] <= _REPEAT_FACTOR * median]
    if len(used) < FEWEST_SITES or median < _LEAST_MEDIAN_DEPTH:
        return Contamination(NOT_CHECKED, len(used), None)
    frequencies = frequencies[second, columns]
    if len(used) > _MOST_SITES:  # The commonest alleles tell the most.
        ranks = np.argsort(-frequencies[used].round(1) + (np.arange(len(used)) * 0.618034 % 1) / 100)
        used = np.sort(used[ranks[:_MOST_SITES]])
    (reads, depths), frequencies = scaled(reads[used], depths[used], _DEPTH), frequencies[used]
    likelihoods = _log_likelihoods(reads, depths, frequencies, _ERROR_MARGIN * errors / 3)
    share = float(_SHARES[likelihoods.argmax()])
    needed = _EVIDENCE_A_READ * np.minimum(depths, 2 * _CLEAR_DEPTH).sum() * (share > _LARGE_SHARE)
    is_much = round(share, 3) >= _DOUBTED_SHARE
    if is_much and likelihoods.max() - likelihoods[0] >= max(_CONVINCING, needed):
        return Contamination(CONTAMINATED, len(used), round(100 * share, 1))
    if (depths * frequencies)[4 * reads <= depths].sum() < _FEWEST_TELLING_READS or is_much:
        return Contamination(NOT_CHECKED, len(used), None)
    return Contamination(CLEAN, len(used), round(100 * share, 1))


def _log_likelihoods(reads: Array, depths: Array, frequencies: Array, error: float) -> Array:
    """For each of `_SHARES`, with the best fit of everything else."""
    ways = log_choose(depths, reads)

    def binomial(shares: Array) -> Array:
        chances = (error + shares * (1 - 2 * error))[:, None]
        return np.exp(ways + reads * np.log(chances) + (depths - reads) * np.log1p(-chances))

    heterozygous = binomial(_BALANCES) + binomial(1 - _BALANCES)
    absent, half, full = (binomial(dose * _SHARES) for dose in (0, 0.5, 1))
    q = frequencies
    outbred, inbred = (
        (1 - q) ** 2 * absent + 2 * q * (1 - q) * half + q**2 * full,
        (1 - q) * absent + q * full,
    )
    steps, outliers = np.arange(0, len(reads), _SITES_A_STEP), _OUTLIERS * 2 / (depths + 1)
    # Where a relative has the second allele, the sample is likelier to have it too.
    tilted = [np.where(q > q.min() + 0.01, share, 1 - share) for share in _TILTED_SHARES]
    shares: list[Array | float] = [*_HETEROZYGOUS_SHARES, *tilted]
    # By fit, share of contamination, state and step.
    emissions = np.stack(
        [
            np.multiply.reduceat(
                (1 - _OUTLIERS) * (h * heterozygous + (1 - h) * homozygous[:, None]) + outliers, steps, -1
            )
            for homozygous in (outbred, inbred)
            for h in shares
        ]
    )
    diploid = _forward(emissions)
    inbreds = np.log((1 - _OUTLIERS) * np.stack([outbred, inbred]) + outliers).sum(axis=2).max(axis=0)
    # If no region is balanced or free of second alleles, this is no tumour but a mixture of inbred lines.
    has_sound_regions = diploid[0] - _forward(emissions[:, :1, ~_IS_SOUND])[0] > _CONVINCING
    is_clear = _SHARES[inbreds.argmax()] < _CLEAR_SHARE + 0.01 or np.median(depths) >= _CLEAR_DEPTH
    fits = is_clear and inbreds.max() >= diploid.max() - _CONVINCING / 2
    return inbreds if fits and not has_sound_regions else diploid


def _forward(emissions: Array) -> Array:
    """The log-likelihood over all paths, for each share of contamination with its best fit."""
    states, switches = emissions.shape[-2], _SWITCHES.reshape(-1, 1, 1, 1)
    weights, total = np.full((len(switches), *emissions.shape[:-1]), 1 / states), np.zeros(1)
    for step in np.ascontiguousarray(np.moveaxis(emissions, -1, 0)):
        weights = ((1 - switches) * weights + switches / states) * step
        sums = weights.sum(axis=-1, keepdims=True)
        weights, total = weights / sums, total + np.log(sums[..., 0])
    return total.max(axis=(0, 1))
