"""How often the identity check is right, on simulated allele counts. The usual size is 100 deliveries.

python -m benchmarks.genomics_identity
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.generators.genomics_people import Mixture, Population, alone
from tailrace.genomics.identity.agreement import DIFFERENT, SAME
from tailrace.genomics.identity.findings import compare_files, doubts_about, examine

#: The thresholds were chosen on lower seeds.
DELIVERIES, FIRST_SEED = 100, 2000
#: Windows and sites. The first is as varied as people are, in a tenth of the bases that a real run counts.
GENOMES = [(400, 700), (100, 500)]
LANE_DEPTH, CONTAMINATION, CONTAMINATED_DEPTH = 5, 0.05, 20


def sound_samples(people: Population, number: int) -> dict[str, Mixture]:
    rng, normal = people.rng, people.person()
    return [
        lambda: dict(zip("abc", map(alone, [*people.siblings(), normal]), strict=True)),
        lambda: {"a": people.tumour(normal, rng.uniform(0.1, 0.6), rng.uniform(0.4, 1)), "b": alone(normal)},
        lambda: {name: alone(people.inbred()) for name in "ab"},
        lambda: {name: alone(people.haploid()) for name in "ab"},
        lambda: {name: people.tumour(normal, rng.uniform(0.1, 0.6), rng.uniform(0.7, 1)) for name in "ab"},
    ][number % 5]()


def trials(folder: Path, number: int) -> Iterator[tuple[str, bool]]:
    """Each kind of trial, and whether it came out as the truth is."""
    people = Population.random(number, *GENOMES[number // 5 % 2])
    fasta, errors = people.write_fasta(folder / "genome.fa"), float(people.rng.uniform(0.001, 0.01))

    def counted(name: str, lanes: list[Mixture], depth: float = LANE_DEPTH):
        return people.write_counts(folder / name, lanes, depth, errors)

    def doubts(samples, reference: Path | None = fasta) -> set[str]:
        return {doubt.kind for doubt in doubts_about(examine(samples, reference))}

    sound, lanes = sound_samples(people, number), int(people.rng.choice([2, 4, 8]))
    samples = {name: counted(name, [mixture] * lanes) for name, mixture in sound.items()}
    # A tumour follows its normal under one name. All others follow themselves.
    earlier = counted("earlier", [sound["b" if number % 5 == 1 else "a"]] * 2)
    is_held = (
        doubts(samples, fasta if number % 3 else None)
        or compare_files(samples["a"], earlier).verdict == DIFFERENT
    )
    yield "Sound deliveries that pass", not is_held
    if number % 5 in (1, 4):
        pair = "A tumour and its normal" if number % 5 == 1 else "Two tumours that lost different regions"
        yield f"{pair}, taken for one individual", compare_files(samples["a"], samples["b"]).verdict == SAME
    one, sibling, stranger = map(alone, [*people.siblings(), people.person()])
    for kind, other in (("siblings", sibling), ("strangers", stranger)):
        yield (
            f"Lanes at 5x swapped between {kind}, caught",
            "mixed-lanes" in doubts({"s": counted("s", [one, other])}, None),
        )
        verdict = compare_files(counted("s", [one], 10), counted("t", [other], 10)).verdict
        yield f"Names at 10x swapped between {kind} across deliveries, caught", verdict == DIFFERENT
    mixed = counted(
        "s", [[(one[0][0], 1 - CONTAMINATION), (stranger[0][0], CONTAMINATION)]], CONTAMINATED_DEPTH
    )
    delivery = {"s": mixed, "t": counted("t", [stranger], CONTAMINATED_DEPTH)}
    yield "5 % contamination at 20x from the delivery, caught", "contamination" in doubts(delivery)
    yield "The same, with no reference set", "contamination" in doubts(delivery, None)
    yield "The same, from outside and in a delivery of one sample", "contamination" in doubts({"s": mixed})


def run(folder: Path, scale: float) -> None:
    right, total = Counter[str](), Counter[str]()
    for number in range(int(np.ceil(DELIVERIES * scale))):
        for kind, is_right in trials(folder, FIRST_SEED + number):
            right[kind], total[kind] = right[kind] + is_right, total[kind] + 1
    print("| Trial | Right | Of |\n|---|--:|--:|")
    for kind, count in total.items():
        print(f"| {kind} | {right[kind]} | {count} |")


if __name__ == "__main__":
    harness.main("genomics_identity", lambda folder, scale: None, run, scales=[1])
