"""The last step: write the id manager, and sum up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tailrace.sdk import Job, Summary
from tailrace.sdk.contract import Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.storage.atomic import copy_file
from tailrace.traces.datasets.profiles import latency_ranges, summarise
from tailrace.traces.datasets.tables import write_totals
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.yaml_files import Ranges, are_placeholders, read_ranges, write_ranges
from tailrace.traces.layout import (
    ID_MANAGER,
    LATENCY_RANGES,
    STATUS_IDS,
    STORES,
    TABLES,
    Destination,
    SideFiles,
)
from tailrace.traces.options import TraceOptions
from tailrace.traces.stages.input_doubts import hidden_files, outside_period, unmatched_labels
from tailrace.traces.stages.losses import (
    count_spans,
    loss_doubts,
    loss_warnings,
    no_graph_left,
    reasons_on_purpose,
)
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.reading import Gaps
from tailrace.traces.stages.record_files import RecordFile
from tailrace.traces.stages.storing import load_profile
from tailrace.traces.store.writer import Profile


def finish(job: Job[TraceOptions], results: Results, destination: Destination) -> Summary:
    numbering, options = Numbering.load(job, results["build"][0]["numbering"]), job.options
    files = {store: name for result in results["store"] for store, name in result["profiles"].items()}
    profiles = {store: load_profile(job, files[store]) for store in STORES if store in files}
    traffic, counts, gaps = RecordFile(job, files[TABLES]), count_spans(results), Gaps(results["read"])
    if destination.has_tables:
        edges = {store: profile.edges for store, profile in profiles.items()}
        write_totals(
            job.output, traffic.read("operations"), traffic.read("edges"), numbering.vocabulary(), edges
        )
    named = {destination.stores[store]: profile for store, profile in profiles.items()}
    summary = summarise(named, counts["read"], counts, traffic.notes)
    notes: list[Doubt | str] = [
        *numbering.warnings,
        *gaps.warnings(),
        *gaps.doubts(),
        *_write_id_manager(job, destination, numbering.ids, profiles),
        *loss_warnings(options, results),
        *loss_doubts(options, results, numbering.unknown),
        *unmatched_labels(job, results["read"]),
    ]
    if not job.sources:  # The datasets of a merge were checked when they were made.
        notes += [*hidden_files(job), *outside_period(job, traffic.read("starts"))]
    if not summary.rows_out:
        notes.append(Doubt("lost-rows", no_graph_left(results)))
    elif empty := [store for store in STORES[:3] if store in named and not named[store].sizes["graphs"]]:
        notes.append(f"no graph went to {' or '.join(empty)}.")
    return replace(
        summary,
        details={**summary.details, "unknown_operations": numbering.unknown},
        warnings=[note for note in notes if isinstance(note, str)],
        doubts=[note for note in notes if isinstance(note, Doubt)],
        on_purpose=reasons_on_purpose(options, counts),
    )


def _write_id_manager(
    job: Job[TraceOptions], destination: Destination, ids: IdMaps, profiles: Mapping[str, Profile]
) -> list[str]:
    folder, files, warnings = job.output / ID_MANAGER, SideFiles.of(job).id_manager, []
    given = read_ranges(files[LATENCY_RANGES]) if LATENCY_RANGES in files else {}
    kept = given
    if are_placeholders(given) and destination.in_place:
        warnings.append(f"{LATENCY_RANGES} holds placeholders. Write to another folder to get real ranges.")
    elif are_placeholders(given):
        kept = {}
    ranges = latency_ranges(profiles)
    ranges |= _earlier_ranges(destination, profiles) | kept
    if not destination.in_place or ranges != given:
        write_ranges(folder / LATENCY_RANGES, ranges)
    if not destination.in_place or ids != IdMaps.given(SideFiles.of(job)):
        ids.write(folder)
    if not destination.in_place and STATUS_IDS in files:
        copy_file(files[STATUS_IDS], folder / STATUS_IDS)
    return warnings


def _earlier_ranges(destination: Destination, profiles: Mapping[str, Profile]) -> Ranges:
    """The ranges that the stores of earlier runs need, less those that new training graphs replace."""
    if not (
        destination.keeps_stores and destination.earlier and (destination.earlier / LATENCY_RANGES).exists()
    ):
        return {}
    earlier = read_ranges(destination.earlier / LATENCY_RANGES)
    trained = set(profiles["train"].operations["id"].tolist()) if "train" in profiles else set()
    return {operation: entry for operation, entry in earlier.items() if operation not in trained}
