"""Set replays and simulated runs side by side in one report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tailrace.pods.replaying.report import write_replay_report
from tailrace.pods.replaying.results import Results, Simulations
from tailrace.sdk import Summary, UsageError
from tailrace.sdk.storage.locations import Location

#: As many as colours can tell apart.
MAX_REPLAYS = 8


def compare(folders: Sequence[Location], report: Location | None) -> Summary:
    are_names_distinct = len({folder.name for folder in folders}) == len(folders)
    runs = {
        name: run
        for folder in folders
        for name, run in _runs_in(folder, folder.name if are_names_distinct else str(folder)).items()
    }
    if len(set(map(str, folders))) < len(folders) or not 2 <= len(runs) <= MAX_REPLAYS:
        raise UsageError(f"give the folders of 2 to {MAX_REPLAYS} different replays or simulated runs.")
    replays = {name: Results.read(folder) for name, folder in runs.items()}
    descriptions = {name: results.description for name, results in replays.items()}
    warnings = [f"{name}: {warning}" for name, about in descriptions.items() for warning in about.warnings]
    first, *others = replays.values()
    if not all(map(first.has_the_workload_of, others)):
        warnings.insert(0, "the replays differ in their pods or nodes, and not only in the scheduler.")
    if len({about.options["speedup"] for about in descriptions.values() if not about.is_simulated}) > 1:
        warnings.insert(0, "the replays differ in their speedup, which multiplies the scheduler's own delay.")
    figures = {name: about.figures for name, about in descriptions.items()}
    summary = Summary("replays", len(replays), len(replays), details={"figures": figures}, warnings=warnings)
    undrawn = write_replay_report(report, replays, summary) if report else []
    return replace(summary, warnings=[*warnings, *undrawn])


def _runs_in(folder: Location, name: str) -> dict[str, Location]:
    """A simulation's folder stands for the runs in it."""
    simulations = Simulations.read(folder / "simulation.json")
    if simulations is None:
        return {name: folder}
    runs = [variant["folder"] for variant in simulations.variants]
    return {f"{name}/{run}" if len(runs) > 1 else name: folder / run for run in runs}
