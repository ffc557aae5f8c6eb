"""A run's figures and doubts, from what was measured of each sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tailrace.genomics.delivery.partition import TARGETS_FILE, Partition, tasks_done
from tailrace.genomics.duplicates.metrics import Counts, summed
from tailrace.genomics.identity.rows import Row
from tailrace.genomics.measures.goodput import throughput
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.bed import MAX_BED_BYTES
from tailrace.sdk import Job, Summary
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.lazy import lazy
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.text import read_text

DOUBTS = {
    "mixed-lanes": "Two read groups of one sample are different individuals.",
    "contamination": "At least 2.5 % of a sample's reads are another individual's.",
    "other-individual": "A sample is not the individual who had its name in an earlier partition.",
    "few-mapped": "Under half of a sample's reads are mapped.",
    "empty-sample": "A sample has no reads.",
    "unaligned-reads": "A file holds unaligned reads, and no reference is set.",
    "unlisted-files": "The sample sheet omits a file of reads.",
    "split-mates": "The sample sheet has two files with the same reads' names on different rows.",
    "no-barcodes": "No read of a sample has the tag that `barcode_tag` names.",
}

_MAX_WARNINGS = 50
_LEAST_MAPPED = 0.5
#: Reasons for leaving records out that the user asked for.
_ON_PURPOSE = ("duplicates", "not_primary")

_check_identity = lazy("tailrace.genomics.identity.findings:check_identity")


def finish(job: Job[GenomicsOptions], results: Results) -> Summary:
    partition, tasks = Partition(job), [task for stage in results for task in tasks_done(results, stage)]
    outputs = [task["output"] for task in sorted(tasks, key=lambda task: task["sample"]) if "output" in task]
    warnings = [*partition.warnings, *(warning for task in tasks for warning in task["warnings"])]
    doubts = list(partition.doubts)
    for output in outputs:
        if not _count(output, "primary"):
            cause = f"{shown(output['name'])} has no reads. Deliver its files again, or move them away."
            doubts.append(Doubt("empty-sample", cause))
        elif output["has_contigs"]:
            doubts += mapping_doubts(output["name"], output["flagstat"])
        doubts += barcode_doubts(output["name"], output["libraries"], job.options)
        if missing := output.get("targets", {}).get("missing_contigs"):
            cause = f"{missing:,} of the targets' contigs are not in the reference, and are left out."
            warnings.append(cause)
    if partition.targets:
        text = read_text(partition.targets, MAX_BED_BYTES, encoding=job.options.encoding)
        write_bytes(job.output / TARGETS_FILE, text.encode(), durable=False)
    steps = [step for task in tasks for step in task["steps"]]
    summary = summarise(outputs, steps, warnings, [task["device"] for task in tasks if "device" in task])
    if job.options.counts_alleles:
        found = _check_identity(job, [output["name"] for output in outputs])
        summary, doubts = _with_identity(summary, found.rows, found.earlier), [*found.doubts, *doubts]
    return replace(summary, doubts=doubts)


def mapping_doubts(name: str, flagstat: Mapping[str, Sequence[int]]) -> list[Doubt]:
    reads, mapped = sum(flagstat["primary"]), sum(flagstat["primary_mapped"])
    if mapped >= _LEAST_MAPPED * reads:
        return []
    cause = f"Only {100 * mapped / reads:.3g} % of the {reads:,} reads of {shown(name)} are mapped."
    return [Doubt("few-mapped", f"{cause} Check the reference, and the sample's species.")]


def barcode_doubts(name: str, counts: Counts, options: GenomicsOptions) -> list[Doubt]:
    total = summed(counts)
    if options.barcode_tag in (None, "none") or total["with_barcode"] or not total["examined"]:
        return []
    cause = f"No read of {shown(name)} has the tag {options.barcode_tag}, so only positions would count."
    return [Doubt("no-barcodes", f"{cause} Correct barcode_tag, or leave it out.")]


def _with_identity(summary: Summary, rows: Sequence[Row], earlier: Sequence[Row]) -> Summary:
    percents = {row.sample: row.contamination_percent for row in rows if row.kind == "contamination"}
    samples = [s | {"contamination_percent": percents[s["name"]]} for s in summary.details["samples"]]
    details = {**summary.details, "samples": samples, "earlier_identity": [list(row) for row in earlier]}
    chart_data = {**summary.chart_data, "identity": [list(row) for row in (*rows, *earlier)]}
    return replace(summary, details=details, chart_data=chart_data)


def summarise(
    outputs: Sequence[Json],
    steps: Sequence[Json],
    warnings: Sequence[str],
    devices: Sequence[str] = (),
    set_aside: Mapping[str, int] | None = None,
) -> Summary:
    """`outputs` are `Totals.summary`s, each with a `name`."""
    rows_out = sum(_count(output, "total") for output in outputs)
    # Counted as they were read, so that a record lost on its way stops the run.
    sorted_rows = [step["records"] for step in steps if step["step"] == "sort"]
    devices = [*devices, *(output["device"] for output in outputs if "device" in output)]
    first = min((step["start"] for step in steps), default=0)
    timeline = [
        {"step": s["step"], "start": (s["start"] - first) / 1e6, "end": (s["end"] - first) / 1e6}
        for s in steps
    ]
    samples = [
        {
            "name": output["name"],
            "files": output.get("files", []),
            **_figures([output]),
            **output.get("read_quality", {}),
            "flagstat": output["flagstat"],
            "libraries": output.get("libraries", {}),
        }
        for output in outputs
    ]
    return Summary(
        unit="records",
        rows_in=sum(sorted_rows) if sorted_rows else rows_out + sum((set_aside or {}).values()),
        rows_out=rows_out,
        set_aside=set_aside or {},
        on_purpose=_ON_PURPOSE,
        figures=_figures(outputs) | {"samples": len(outputs)},
        details={
            "samples": samples,
            "throughput": throughput(steps),
            "devices": sorted(filter(None, set(devices))),
        },
        warnings=list(dict.fromkeys(warnings))[:_MAX_WARNINGS],
        chart_data={"samples": list(outputs), "timeline": timeline},
    )


def _count(output: Json, line: str) -> int:
    return sum(output["flagstat"][line])


def _figures(outputs: Sequence[Json]) -> dict[str, int | float]:
    def total(line: str) -> int:
        return sum(_count(output, line) for output in outputs)

    def percent(part: int, whole: int) -> float:
        return round(100 * part / max(whole, 1), 2)

    figures: dict[str, int | float] = {
        "reads": total("primary"),
        "mapped_percent": percent(total("primary_mapped"), total("primary")),
        "duplicate_percent": percent(total("primary_duplicates"), total("primary_mapped")),
    }
    counts = summed(
        {f"{n} {name}": c for n, o in enumerate(outputs) for name, c in o.get("libraries", {}).items()}
    )
    if counts["with_spot"]:
        optical = counts["paired_optical"] + counts["single_optical"]
        figures["optical_duplicate_percent"] = percent(optical, total("primary_mapped"))
    coverages = [output["coverage"] for output in outputs if output["coverage"]]
    if genome := sum(coverage["genome_bases"] for coverage in coverages):
        depth = sum(coverage["aligned_bases"] for coverage in coverages) / genome
        figures["mean_depth"] = float(f"{depth:.4g}")
        figures["covered_percent"] = percent(sum(coverage["covered_bases"] for coverage in coverages), genome)
    targets = [output["targets"] for output in outputs if "targets" in output]
    if size := sum(own["bases"] for own in targets):
        figures["target_depth"] = round(sum(own["aligned_bases"] for own in targets) / size, 4)
        figures["target_20x_percent"] = percent(sum(own["deep_bases"] for own in targets), size)
    return figures
