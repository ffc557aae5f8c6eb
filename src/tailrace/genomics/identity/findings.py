"""Compare a delivery's lanes and samples with each other and with earlier deliveries."""

from __future__ import annotations

import itertools
import json
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tailrace.genomics.delivery.file_names import is_reused
from tailrace.genomics.identity import contamination
from tailrace.genomics.identity.agreement import DIFFERENT, NOT_CHECKED, SAME, Agreement, compare
from tailrace.genomics.identity.alleles import SUFFIX, Alleles
from tailrace.genomics.identity.rows import FORMAT_VERSION, IDENTITY_FILE, Row
from tailrace.genomics.identity.sites import Sites, errors_of, own_sites, pooled_counts
from tailrace.genomics.identity.windows import WINDOW
from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk import InputError, Job
from tailrace.sdk.arrays import NONE, Array
from tailrace.sdk.datasets import list_current, open_dataset
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import WorkDamaged

log = logging.getLogger(__name__)

#: Pairs grow with the square of the samples, so those of a large delivery are compared at fewer sites.
_MANY_SAMPLES, _SITES_FOR_MANY = 24, 4000
_READING_THREADS = 8


@dataclass(frozen=True)
class Findings:
    rows: list[Row]  #: About the delivery itself.
    earlier: list[Row]  #: These depend on what else is published, and so are in no file of the dataset.
    doubts: list[Doubt]


def check_identity(job: Job[GenomicsOptions], names: Sequence[str]) -> Findings:
    """Write the dataset's table, from the samples' files of counts."""
    samples = {name: Alleles.open(job.output / f"{name}{SUFFIX}") for name in names}
    rows = examine(samples, locate(job.options.reference) if job.options.reference else None)
    table = {"format_version": FORMAT_VERSION, "columns": Row._fields, "rows": rows}
    write_bytes(job.output / IDENTITY_FILE, json.dumps(table).encode(), durable=False)
    earlier = []
    for name, (partition, path) in _earlier_files(job, names).items():
        try:
            earlier.append(
                _pair_row("earlier", name, name, partition, compare_files(samples[name], Alleles.open(path)))
            )
        except (WorkDamaged, InputError, FileNotFoundError):
            log.warning("%s cannot be read, so %s is not compared with it.", path, name)
            earlier.append(Row("earlier", name, name, partition, 0, None, None, NOT_CHECKED))
    return Findings(rows, earlier, list(doubts_about([*rows, *earlier])))


def examine(samples: Mapping[str, Alleles], reference: Location | None) -> list[Row]:
    """A row for each sample's contamination, each two of its read groups, and each two samples."""
    sites, counts, lanes = Sites(list(samples.values()), reference), {}, list[Row]()
    for name, sample in samples.items():
        pooled = pooled_counts(sample)
        counts[name] = sites.counts_in(sample, pooled)
        lanes += _lane_rows(name, sample, pooled, sites) if sample.groups[1:] else []
    errors, rows = dict(zip(samples, sites.errors, strict=True)), []
    estimates = contamination.estimate_all(list(counts.values()), sites.is_reference, sites.errors)
    for name, found in zip(samples, estimates, strict=True):
        rows.append(Row("contamination", name, name, None, found.sites, None, found.percent, found.verdict))
    mixed = {row.sample for row in [*rows, *lanes] if row.verdict in (contamination.CONTAMINATED, DIFFERENT)}
    step = 1 + len(sites) // _SITES_FOR_MANY * (len(samples) > _MANY_SAMPLES)
    pairs = []
    for first, second in itertools.combinations(samples, 2):
        one, other, worst = (
            counts[first][:, ::step],
            counts[second][:, ::step],
            max(errors[first], errors[second]),
        )
        agreement = compare(one, other, worst, sites.positions_searched // step, allows_loss=True)
        # A mixture has all alleles of each individual in it, and so would pass for either.
        if agreement.verdict == SAME and mixed & {first, second}:
            agreement = Agreement(NOT_CHECKED, agreement.sites, agreement.percent)
        pairs.append(_pair_row("samples", first, first, second, agreement))
    return [*rows, *lanes, *pairs]


def compare_files(first: Alleles, second: Alleles) -> Agreement:
    sites = Sites([first, second])
    one, other = (sites.counts_in(sample, pooled_counts(sample)) for sample in (first, second))
    return compare(one, other, max(sites.errors), sites.positions_searched, allows_loss=True)


def doubts_about(rows: Sequence[Row]) -> Iterator[Doubt]:
    swapped = [row for row in rows if (row.kind, row.verdict) == ("lanes", DIFFERENT)]
    for sample, group in itertools.groupby(swapped, key=lambda row: row.sample):
        own = list(group)
        ids = [name for row in own for name in (row.first, row.second)]
        odd = max(ids, key=ids.count)
        row = next(row for row in own if odd in (row.first, row.second))
        lanes = f"{shown(row.first)} and {shown(row.second)}"
        cause = f"The read groups {lanes} of {shown(sample)} are different individuals"
        hint = f" {shown(odd)} differs from {ids.count(odd)} others." * (ids.count(odd) > 1)
        advice = "Give the swapped lane its right sample in samples.csv."
        yield Doubt("mixed-lanes", f"{cause}: {_figures(row)}.{hint} {advice}")
    for row in rows:
        if row.verdict == contamination.CONTAMINATED and row.sample not in {row.sample for row in swapped}:
            cause = f"{shown(row.sample)} is contaminated: about {row.contamination_percent:g} % of its reads"
            evidence = f"are another individual's, by the alleles at {row.sites:,} sites"
            yield Doubt("contamination", f"{cause} {evidence}. Prepare it again, or leave it out.")
        if (row.kind, row.verdict) == ("earlier", DIFFERENT) and not is_reused(row.sample):
            cause = f"{shown(row.sample)} is not the individual who had that name in {row.second}"
            advice = "Look for a swap, or give it another name in samples.csv."
            yield Doubt("other-individual", f"{cause}: {_figures(row)}. {advice}")


def _figures(row: Row) -> str:
    return f"their alleles agree at {row.agreement_percent:g} % of {row.sites:,} sites"


def _pair_row(kind: str, sample: str, first: str, second: str, agreement: Agreement) -> Row:
    return Row(kind, sample, first, second, agreement.sites, agreement.percent, None, agreement.verdict)


def _lane_rows(name: str, sample: Alleles, pooled: Array, sites: Sites) -> Iterator[Row]:
    positions = np.setdiff1d(np.append(sites.positions_in(sample), own_sites(pooled)), NONE)
    groups = []
    for number, group in enumerate(sample.groups):
        if (counts := sample.counts(number)).any():
            groups.append((group, counts[:, positions].astype(np.int64), errors_of(counts)))
    for (first, one, errors), (second, other, more) in itertools.combinations(groups, 2):
        agreement = compare(one, other, max(errors, more), len(sample.windows) * WINDOW, allows_loss=False)
        yield _pair_row("lanes", name, first, second, agreement)


def _earlier_files(job: Job[GenomicsOptions], names: Collection[str]) -> dict[str, tuple[str, Location]]:
    """For each name, the latest earlier partition that has its counts, and their file.

    Periods are earlier by their names. A named partition comes after all that are published.
    """
    if (published := job.published) is None:
        return {}
    partitions = [
        other
        for other in list_current(published)
        if (other < job.partition if job.bounds else other != job.partition)
    ]

    def files_of(partition: str) -> list[tuple[str, str, str, Location]]:
        try:
            dataset = open_dataset(published / partition)
        except InputError:
            log.warning("%s cannot be read, so no sample is compared with it.", published / partition)
            return []
        if dataset is None:
            return []
        age, files = (
            partition if job.bounds else dataset.manifest.version,
            {e.path for e in dataset.manifest.outputs},
        )
        return [
            (age, n, partition, dataset.folder / f"{n}{SUFFIX}") for n in names if f"{n}{SUFFIX}" in files
        ]

    found = sorted(itertools.chain.from_iterable(map_ordered(files_of, partitions, _READING_THREADS)))
    return {name: (partition, path) for _, name, partition, path in found}
