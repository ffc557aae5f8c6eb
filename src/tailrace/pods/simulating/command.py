"""A simulation with no workspace, which writes no manifests."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tailrace.pods.batches.files import Scratch
from tailrace.pods.options import PodsOptions
from tailrace.pods.pipeline import PIPELINE
from tailrace.pods.readers.inputs import Inputs
from tailrace.pods.readers.lists import read_list
from tailrace.pods.simulating.experiment import Policies, named_policies, simulate_list
from tailrace.pods.simulating.report import sections
from tailrace.pods.stages.finish import rows_summary
from tailrace.pods.workload.cautions import check_slurm_export
from tailrace.pods.workload.nodes import simulated_clusters
from tailrace.pods.workload.shaping import Shaper
from tailrace.sdk import InputError, Job, Summary, UsageError
from tailrace.sdk.direct import find_inputs, run_direct
from tailrace.sdk.meter import Meter
from tailrace.sdk.report.page import write_report
from tailrace.sdk.storage.locations import PathLike, locate
from tailrace.sdk.tables.files import Problems


def run_simulation(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: PodsOptions,
    own: Policies,
    meter: Meter | None,
) -> Summary:
    pipeline = replace(
        PIPELINE,
        name="pods simulate",
        description="What each policy would do with a workload.",
        stages=[],
        finish=lambda job, _: _simulate(job, {**named_policies(job), **own}),
        report=lambda summary: list(
            sections(summary.details["simulation"], summary.chart_data["simulation"])
        ),
    )
    files, unread = find_inputs(pipeline, inputs)
    summary = run_direct(pipeline, options, files, output, meter, unread=unread)
    return replace(
        summary,
        warnings=[*summary.warnings, *write_report(locate(output) / "report.html", pipeline, summary)],
    )


def _simulate(job: Job[PodsOptions], policies: Policies) -> Summary:
    inputs, problems, scratch = Inputs(job), Problems(), Scratch(job.scratch, job.memory)
    lists = inputs.open_all()
    pod_lists = [file for file in lists if file.layout.kind == "pods"]
    if len(pod_lists) != 1:
        found = ", ".join(file.stem for file in pod_lists) or "none"
        raise UsageError(f"a simulation takes one pod list. Among these files there are: {found}.")
    position, warnings = inputs.nodes_for(pod_lists[0], lists)
    source = read_list(pod_lists[0], job.options, scratch, problems)
    nodes = None if position is None else read_list(lists[position], job.options, scratch, problems)
    problems.raise_if_any()
    check_slurm_export(source, nodes)
    shaper, tally = Shaper(source, job.options, scratch), source.tally
    shaper.filter()
    if not len(shaper.jobs):
        causes = [*(doubt.message for doubt in tally.doubts), *tally.warnings]
        raise InputError(source.file.path, " ".join(["it has no job to simulate:", *causes]))
    clusters = simulated_clusters(source, nodes, job.options, scratch, warnings)
    variants, points = simulate_list(job, source, shaper.jobs, clusters, policies, job.output)
    return replace(
        rows_summary(tally.rows, tally.set_aside),
        details={"simulation": variants},
        warnings=[*warnings, *tally.all_warnings()],
        doubts=[*tally.doubts, *(nodes.tally.doubts if nodes else [])],
        chart_data={"simulation": points},
    )
