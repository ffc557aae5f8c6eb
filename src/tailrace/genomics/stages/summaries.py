"""A run's figures, from what was measured of each sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tailrace.genomics.delivery.partition import Partition, tasks_done
from tailrace.genomics.duplicates.metrics import summed
from tailrace.genomics.measures.goodput import throughput
from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk import Job, Summary
from tailrace.sdk.contract import Json, Results

_MAX_WARNINGS = 50
_LEAST_MAPPED = 0.5


def finish(job: Job[GenomicsOptions], results: Results) -> Summary:
    tasks = [task for stage in results for task in tasks_done(results, stage)]
    outputs = [task["output"] for task in sorted(tasks, key=lambda task: task["sample"]) if "output" in task]
    warnings = [*Partition(job).warnings, *(warning for task in tasks for warning in task["warnings"])]
    for output in outputs:
        if (
            _count(output, "primary_mapped") < _LEAST_MAPPED * _count(output, "primary")
            and job.options.reference
        ):
            mapped = _figures([output])["mapped_percent"]
            warnings.append(
                f"Only {mapped:g} % of the reads of {output['name']} are mapped. Is the reference right?"
            )
    steps = [step for task in tasks for step in task["steps"]]
    return summarise(outputs, steps, warnings, [task["device"] for task in tasks if "device" in task])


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
    return figures
