"""The sites that vary within some samples or from the reference, and each sample's counts there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tailrace.genomics.identity.agreement import error_rate, is_allele
from tailrace.genomics.identity.alleles import FULL, Alleles
from tailrace.genomics.identity.windows import WINDOW
from tailrace.genomics.readers.fasta import fasta_pieces
from tailrace.sdk.arrays import NONE, Array, Ints
from tailrace.sdk.storage.locations import Location

_MOST_WINDOWS, _MOST_SITES = 6144, 20_000
#: The least share of the reads that makes an allele a sample's, and that makes it vary in all together.
_OWN_SHARE, _POOLED_SHARE = 0.2, 0.1
_FEWEST_READS = 3
_ERROR_STEP = 7
_BIT_OF = np.array(
    [1 << "ACGT".find(c) if c in "ACGT" else 0 for c in (chr(b).upper()[0] for b in range(256))], np.uint8
)


def pooled_counts(sample: Alleles) -> Array:
    """By allele and position, over all read groups."""
    pooled = sum((sample.counts(group) for group in range(len(sample.groups))), np.zeros((4, 1), np.uint32))
    if pooled.max(initial=0) >= FULL:
        pooled[:, pooled.max(axis=0) >= FULL] = 0
    return pooled


def errors_of(counts: Array) -> float:
    return error_rate(counts[:, :: 1 + min(counts.shape[1] >> 17, _ERROR_STEP)])


def own_sites(pooled: Array) -> Ints:
    """The positions at which a sample has two alleles."""
    return _varying(_allele_bits(pooled, errors_of(pooled), _POOLED_SHARE))[:_MOST_SITES]


class Sites:
    """They lie in the windows that most of the samples have, and are in the genome's order."""

    def __init__(self, samples: Sequence[Alleles], reference: Location | None = None) -> None:
        keys, shares = np.unique(np.concatenate([sample.keys for sample in samples]), return_counts=True)
        self._keys = np.sort(keys[np.argsort(-shares, kind="stable")[:_MOST_WINDOWS]])
        bits, total = (
            np.zeros((len(self._keys), WINDOW), np.uint8),
            np.zeros((4, len(self._keys), WINDOW), np.uint32),
        )
        places: dict[int, tuple[str, int]] = {}
        self.errors = []
        for sample in samples:
            pooled, own = pooled_counts(sample), np.flatnonzero(np.isin(sample.keys, self._keys))
            rows = np.searchsorted(self._keys, sample.keys[own])
            self.errors.append(errors_of(pooled))
            if samples[1:]:
                bits[rows] |= _allele_bits(pooled, self.errors[-1], _OWN_SHARE).reshape(-1, WINDOW)[own]
            total[:, rows] += pooled.reshape(4, -1, WINDOW)[:, own]
            for row, (contig, window) in zip(rows.tolist(), sample.windows[own].tolist(), strict=True):
                places[row] = sample.contigs[contig][0], window * WINDOW
        # Sites that were chosen by each sample's reads alone would favour those where two differ by chance.
        bits |= _allele_bits(total.reshape(4, -1), max(self.errors), _POOLED_SHARE).reshape(-1, WINDOW)
        in_reference = _reference_bits(reference, places) if reference and bits.any() else np.zeros_like(bits)
        sites = _varying((bits | in_reference).ravel())
        # The windows are in the order of their keys, so those that are kept lie all over the genome.
        self._kept_windows = (
            int(sites[_MOST_SITES] // WINDOW) if len(sites) > _MOST_SITES else len(self._keys)
        )
        sites = sites[sites < self._kept_windows * WINDOW]
        ranks = np.argsort(np.array(sorted(places, key=places.__getitem__), np.int64))
        self._sites = sites[np.argsort(ranks[sites // WINDOW], kind="stable")]
        #: By allele and site.
        self.is_reference = in_reference.ravel()[self._sites] >> np.arange(4)[:, None] & 1

    def __len__(self) -> int:
        return len(self._sites)

    @property
    def positions_searched(self) -> int:
        return self._kept_windows * WINDOW

    def positions_in(self, sample: Alleles) -> Ints:
        """Each site's position in a sample's counts, or NONE."""
        rows, own = np.full(len(self._keys), NONE), np.flatnonzero(np.isin(sample.keys, self._keys))
        rows[np.searchsorted(self._keys, sample.keys[own])] = own
        rows = rows[self._sites // WINDOW]
        return np.where(rows == NONE, NONE, rows * WINDOW + self._sites % WINDOW)

    def counts_in(self, sample: Alleles, pooled: Array) -> Array:
        """By allele and site."""
        positions = self.positions_in(sample)
        counts = np.zeros((4, len(positions)), np.int32)
        counts[:, positions != NONE] = pooled[:, positions[positions != NONE]]
        return counts


def _varying(bits: Array) -> Ints:
    return np.flatnonzero(bits & (bits - 1))


def _allele_bits(counts: Array, errors: float, least_share: float) -> Array:
    """For each position, a bit for each allele that it surely has."""
    depths, most = counts.sum(axis=0, dtype=np.uint32), counts.max(axis=0)
    bits, is_clear = np.zeros(len(depths), np.uint8), (most >= _FEWEST_READS) & (2 * most > depths)
    mixed = np.flatnonzero(depths - most >= _FEWEST_READS)
    for allele, reads in enumerate(counts):
        found = is_clear & (reads == most)
        found[mixed] |= is_allele(reads[mixed].astype(np.int64), depths[mixed], errors, least_share)
        bits |= found.view(np.uint8) << allele
    return bits


def _reference_bits(reference: Location, places: dict[int, tuple[str, int]]) -> Array:
    bits, wanted = np.zeros((len(places), WINDOW), np.uint8), defaultdict(list)
    for row, (contig, start) in places.items():
        wanted[contig].append((start, row))
    for contig, position, bases in fasta_pieces(reference):
        for start, row in wanted.get(contig, ()):
            first, last = max(start, position), min(start + WINDOW, position + len(bases))
            if first < last:
                letters = np.frombuffer(bases[first - position : last - position], np.uint8)
                bits[row, first - start : last - start] = _BIT_OF[letters]
    return bits
