"""Set replays side by side in one report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tailrace.pods.replaying.report import write_replay_report
from tailrace.pods.replaying.results import Results
from tailrace.sdk import Summary, UsageError
from tailrace.sdk.storage.locations import Location

#: As many as colours can tell apart.
MAX_REPLAYS = 8


def compare(folders: Sequence[Location], report: Location | None) -> Summary:
    if not 2 <= len(set(map(str, folders))) == len(folders) <= MAX_REPLAYS:
        raise UsageError(f"give the folders of 2 to {MAX_REPLAYS} different replays.")
    are_names_distinct = len({folder.name for folder in folders}) == len(folders)
    replays = {folder.name if are_names_distinct else str(folder): Results.read(folder) for folder in folders}
    descriptions = {name: results.description for name, results in replays.items()}
    warnings = [f"{name}: {warning}" for name, about in descriptions.items() for warning in about.warnings]
    if len({about.workload for about in descriptions.values()}) > 1:
        warnings.insert(0, "the replays differ in their pods or nodes, and not only in the scheduler.")
    if len({about.options["speedup"] for about in descriptions.values()}) > 1:
        warnings.insert(0, "the replays differ in their speedup, which multiplies the scheduler's own delay.")
    figures = {name: about.figures for name, about in descriptions.items()}
    summary = Summary("replays", len(replays), len(replays), details={"figures": figures}, warnings=warnings)
    faults = write_replay_report(report, replays, summary) if report else []
    return replace(summary, warnings=[*warnings, *faults])
