"""The last step: write the id manager, and sum up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tailrace.sdk import Job, Summary
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.storage.atomic import copy_file
from tailrace.traces.datasets.profiles import latency_ranges, summarise
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.yaml_files import Ranges, are_placeholders, read_ranges, write_ranges
from tailrace.traces.layout import (
    ID_MANAGER,
    LATENCY_RANGES,
    STATUS_IDS,
    STORES,
    Destination,
    SideFiles,
    assign_splits,
    is_side_file,
)
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import REASONS
from tailrace.traces.stages.losses import count_spans, loss_warnings, short_id_advice
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import RecordFile


def finish(job: Job[TraceOptions], results: Results, destination: Destination) -> Summary:
    numbering = Numbering.load(job, results["build"][0]["numbering"])
    files = {store: name for result in results["store"] for store, name in result["profiles"].items()}
    profiles = {store: RecordFile(job, files[store]).notes for store in STORES if store in files}
    warnings = [*numbering.warnings, *_write_id_manager(job, destination, numbering.ids, profiles)]
    counts = count_spans(results)
    summary = summarise(
        {destination.stores[store]: profile for store, profile in profiles.items()},
        sum(result["spans"] for result in results["read"]),
        {reason: counts[reason] for reason in REASONS},
    )
    tallies = {name: counts[name] for name in ("orphans", "mixed_label_traces", "untimed")}
    return replace(
        summary,
        on_purpose=("database_row", "duplicate"),
        figures={**summary.figures, "orphans": counts["orphans"], "errors": counts["errors"]},
        details={**summary.details, **tallies, "unknown_operations": numbering.unknown},
        warnings=[
            *warnings,
            *loss_warnings(job.options, results),
            *_warnings(job, counts),
            *summary.warnings,
        ],
    )


def _write_id_manager(
    job: Job[TraceOptions], destination: Destination, ids: IdMaps, profiles: Mapping[str, Json]
) -> list[str]:
    folder, files, warnings = job.output / ID_MANAGER, SideFiles.of(job).id_manager, []
    given = read_ranges(files[LATENCY_RANGES]) if LATENCY_RANGES in files else {}
    kept = given
    if are_placeholders(given) and destination.in_place:
        warnings.append(f"{LATENCY_RANGES} holds placeholders. Write to another folder to get real ranges.")
    elif are_placeholders(given):
        kept = {}
    ranges = latency_ranges(profiles) | _earlier_ranges(destination, profiles) | kept
    if not destination.in_place or ranges != given:
        write_ranges(folder / LATENCY_RANGES, ranges)
    if not destination.in_place or ids != IdMaps.given(SideFiles.of(job)):
        ids.write(folder)
    if not destination.in_place and STATUS_IDS in files:
        copy_file(files[STATUS_IDS], folder / STATUS_IDS)
    return warnings


def _earlier_ranges(destination: Destination, profiles: Mapping[str, Json]) -> Ranges:
    """The ranges that the stores of earlier runs need, less those that new training graphs replace."""
    if not (
        destination.keeps_stores and destination.earlier and (destination.earlier / LATENCY_RANGES).exists()
    ):
        return {}
    earlier = read_ranges(destination.earlier / LATENCY_RANGES)
    trained = {row["id"] for row in profiles["train"]["operations"]} if "train" in profiles else set()
    return {operation: entry for operation, entry in earlier.items() if operation not in trained}


def _warnings(job: Job[TraceOptions], counts: Counter[str]) -> list[str]:
    splits, options, warnings = assign_splits(job.inputs), job.options, []
    unread = [f.name for i, f in enumerate(job.inputs) if i not in splits and not is_side_file(f.name)]
    if unread:
        names = ", ".join(unread[:10])
        warnings.append(
            f"beside files named train, val or test, {len(unread):,} others were not read: {names}"
        )
    if counts["orphans"] and options.orphans == "keep":
        warnings.append(
            f"{counts['orphans']:,} spans have lost their parent, and each starts a graph of its own. "
            + (short_id_advice(counts) or "The orphans option can reattach or drop them.")
        )
    elif counts["orphans"] and counts["short_ids"]:
        warnings.append(f"{counts['orphans']:,} spans have lost their parent. {short_id_advice(counts)}")
    if counts["mixed_label_traces"] and options.mixed_labels == "split":
        warnings.append(
            f"{counts['mixed_label_traces']:,} traces have rows with different labels, and were split "
            "between the test stores. The mixed_labels option can keep them whole or drop them."
        )
    if counts["untimed"]:
        warnings.append(
            f"{counts['untimed']:,} spans lack a start or a duration, and got their trace's start or 0."
        )
    return warnings
