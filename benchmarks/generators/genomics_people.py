"""Seeded individuals of a population, and what sequencing them gives: allele counts, or aligned reads.

An individual is two rows of base codes. Allele frequencies fall off as in a real population. A child's
chromosomes cross over once each, and a tumour loses one copy over stretches of the genome.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam
from numpy.typing import NDArray

from tailrace.genomics.identity.alleles import AlleleCounter, Alleles
from tailrace.genomics.identity.windows import WINDOW
from tailrace.genomics.records.header import Header

LETTERS = np.frombuffer(b"ACGT", np.uint8)
READ_LENGTH = 100
SITES_IN_AN_ARM = 70
Individual = NDArray[np.uint8]
#: Individuals, each with its share of the reads.
Mixture = Sequence[tuple[Individual, float]]


@dataclass
class Population:
    rng: np.random.Generator
    bases: NDArray[np.uint8]
    sites: NDArray[np.int64]
    alleles: NDArray[np.uint8]
    frequencies: NDArray[np.float64]
    chromosomes: int

    @classmethod
    def random(cls, seed: int, windows: int, sites: int, chromosomes: int = 22) -> "Population":
        """An individual is heterozygous at about 0.3 of the sites. Its chromosomes make one contig."""
        rng = np.random.default_rng(seed)
        bases = rng.integers(0, 4, windows * WINDOW, np.uint8)
        places = np.sort(rng.choice(len(bases), sites, replace=False))
        alleles = (bases[places] + rng.integers(1, 4, sites, np.uint8)) % 4
        return cls(rng, bases, places, alleles, 0.05 * 19 ** rng.random(sites), chromosomes)

    def write_fasta(self, path: Path) -> Path:
        path.write_bytes(b">chr1\n" + LETTERS[self.bases].tobytes() + b"\n")
        return path

    def person(self) -> Individual:
        copies = np.tile(self.bases, (2, 1))
        carries = self.rng.random((2, len(self.sites))) < self.frequencies
        copies[:, self.sites] = np.where(carries, self.alleles, self.bases[self.sites])
        return copies

    def haploid(self) -> Individual:
        return self.person()[[0, 0]]

    def inbred(self) -> Individual:
        """With a thirtieth of the genome still heterozygous."""
        copies = self.person()
        copies[1, len(self.bases) // 30 :] = copies[0, len(self.bases) // 30 :]
        return copies

    def child(self, mother: Individual, father: Individual) -> Individual:
        return np.stack([self._gamete(mother), self._gamete(father)])

    def siblings(self) -> tuple[Individual, Individual]:
        parents = self.person(), self.person()
        return self.child(*parents), self.child(*parents)

    def tumour(self, normal: Individual, lost: float, purity: float) -> Mixture:
        """It lost one copy of about that share of the genome, and has a new allele for every 100 sites.

        A stretch is as rich in sites as a chromosome arm is in the windows of a real run.
        """
        copies = normal.copy()
        arms = np.array_split(copies, max(1, len(self.sites) // SITES_IN_AN_ARM), axis=1)
        for number in self.rng.choice(len(arms), round(lost * len(arms)), replace=False):
            arms[number][:] = arms[number][self.rng.integers(2)].copy()
        new = self.rng.choice(len(self.bases), len(self.sites) // 100)
        copies[0, new] = (copies[0, new] + 1) % 4
        return [(copies, purity), (normal, 1 - purity)]

    def _gamete(self, parent: Individual) -> NDArray[np.uint8]:
        parts = []
        for chromosome in np.array_split(parent, self.chromosomes, axis=1):
            first, cut = self.rng.integers(2), self.rng.integers(chromosome.shape[1])
            parts += [chromosome[first, :cut], chromosome[1 - first, cut:]]
        return np.concatenate(parts)

    def counts(self, mixture: Mixture, depth: float, errors: float) -> NDArray[np.uint16]:
        """By allele and position, as a lane of that depth gives them."""
        size = len(self.bases)
        copies = np.concatenate([individual for individual, _ in mixture])
        shares = np.repeat([share / 2 for _, share in mixture], 2)
        counts, varying = np.zeros((4, size), np.uint16), np.flatnonzero((copies != copies[0]).any(axis=0))
        counts[copies[0], np.arange(size)] = self.rng.poisson(depth * (1 - errors), size)
        counts[:, varying] = 0
        for copy, share in zip(copies[:, varying], shares, strict=True):
            counts[copy, varying] += self.rng.poisson(share * depth * (1 - errors), len(varying)).astype("u2")
        wrong = self.rng.integers(0, size, self.rng.poisson(errors * depth * size))
        np.add.at(counts, ((copies[0, wrong] + self.rng.integers(1, 4, len(wrong))) % 4, wrong), np.uint16(1))
        return counts

    def write_counts(self, path: Path, lanes: Sequence[Mixture], depth: float, errors: float) -> Alleles:
        header = Header([f"@RG\tID:{number}" for number in range(len(lanes))], [("chr1", len(self.bases))])
        counter = AlleleCounter(header, np.array([(0, n) for n in range(len(self.bases) // WINDOW)]))
        counts = np.stack([self.counts(lane, depth, errors) for lane in lanes])
        counter.add({"alleles": counts, "alleles_from": np.zeros(1, np.int64)})
        counter.write(path)
        return Alleles.open(path)

    def write_bam(self, path: Path, mixture: Mixture, depth: float, group: Mapping[str, str]) -> Path:
        """Single reads with 0.3 % of errors, at their true places."""
        size, count = len(self.bases), round(depth * len(self.bases) / READ_LENGTH)
        copies = np.concatenate([individual for individual, _ in mixture])
        rows = self.rng.choice(len(copies), count, p=np.repeat([share / 2 for _, share in mixture], 2))
        starts = self.rng.integers(0, size - READ_LENGTH, count)
        codes = copies[rows[:, None], starts[:, None] + np.arange(READ_LENGTH)]
        codes += (self.rng.random(codes.shape) < 0.003) * self.rng.integers(1, 4, codes.shape, np.uint8)
        header = pysam.AlignmentHeader.from_dict({"SQ": [{"SN": "chr1", "LN": size}], "RG": [dict(group)]})
        with pysam.AlignmentFile(str(path), "wb", header=header) as out:
            for number, (start, read) in enumerate(zip(starts.tolist(), LETTERS[codes % 4], strict=True)):
                place = f"{number % 2 * 16}\tchr1\t{start + 1}\t60\t{READ_LENGTH}M\t*\t0\t0"
                text = f"{read.tobytes().decode()}\t{'F' * READ_LENGTH}\tRG:Z:{group['ID']}"
                out.write(pysam.AlignedSegment.fromstring(f"r{number}\t{place}\t{text}", header))
        return path


def alone(individual: Individual) -> Mixture:
    return [(individual, 1)]
