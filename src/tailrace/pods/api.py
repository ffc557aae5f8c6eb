"""Export, convert, simulate and replay lists of jobs, with no workspace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from tailrace.pods.doubts import LEFTOVER_MANIFESTS
from tailrace.pods.options import POLICIES, PodsOptions, ReplayOptions
from tailrace.pods.pipeline import PIPELINE
from tailrace.pods.simulating.own_policy import ScoringFunction
from tailrace.sdk import Job, Summary, UsageError
from tailrace.sdk.contract import Results
from tailrace.sdk.direct import as_locations, find_inputs, run_direct
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.lazy import lazy
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, PathLike, list_files, locate

_YAML = (".yaml", ".yml")
_run_replay = lazy("tailrace.pods.replaying.running:run_replay")
_simulate = lazy("tailrace.pods.simulating.command:run_simulation")
_export = lazy("tailrace.pods.slurm_export:export")
_compare = lazy("tailrace.pods.replaying.comparing:compare")


def convert(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: PodsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Write each pod list or node list `X.csv` as `output/X/X.yaml`. After an error, nothing is written.

    `inputs` are files, folders, globs or URLs. Files in `output` that this run does not write are kept.
    """
    options = options or PodsOptions()
    files, unread = find_inputs(PIPELINE, inputs)

    def finish(job: Job[PodsOptions], results: Results) -> Summary:
        summary = PIPELINE.finish(job, results)
        return replace(summary, doubts=[*summary.doubts, *_leftovers(locate(output), summary)])

    return run_direct(replace(PIPELINE, finish=finish), options, files, output, meter, unread=unread)


def simulate(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    policies: Iterable[str | ScoringFunction] = (),
    options: PodsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Simulate one pod list under each policy, which is a name or a function that scores a node for a pod.

    `details["simulation"]` has the figures of each policy and cluster, and `output` the tables and a report.
    """
    options, policies = options or PodsOptions(), [policies] if isinstance(policies, str) else list(policies)
    names = [*options.simulate, *(policy for policy in policies if isinstance(policy, str))]
    own: dict[str, ScoringFunction] = {}
    for function in (policy for policy in policies if not isinstance(policy, str)):
        name = getattr(function, "__name__", "")
        own[name if name.isidentifier() and name not in (*names, *own) else f"policy-{len(own) + 1}"] = (
            function
        )
    if not names and not own:
        raise UsageError(f"name a policy to simulate: {', '.join(POLICIES)}.")
    return _simulate(
        inputs, output, PodsOptions.parse(options.model_dump() | {"simulate": names}), own, meter
    )


def export_slurm(
    folder: PathLike, start: str | datetime, end: str | datetime, clusters: Sequence[str] = ()
) -> Summary:
    """Write sacct.txt, with the jobs that ended from `start` up to but not at `end`, and sinfo.txt."""
    return _export(locate(folder), start, end, clusters)


def replay(
    folder: PathLike,
    kubeconfig: str | Path,
    output: PathLike,
    options: ReplayOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Replay a pod list's folder on the cluster that `kubeconfig` names, and write the results to `output`.

    Whatever the replay created in the cluster is removed again, also after an error or Ctrl-C.
    """
    return _run_replay(
        locate(folder), Path(kubeconfig), locate(output), options or ReplayOptions(), meter or Meter()
    )


def compare_replays(folders: Iterable[PathLike], report: PathLike | None = None) -> Summary:
    """Set replays or simulations side by side: in `details["figures"]` by name, and in an HTML report."""
    return _compare(as_locations(folders), locate(report) if report else None)


def _leftovers(output: Location, summary: Summary) -> Iterator[Doubt]:
    """A consumer loads a whole folder, so an earlier run's node list would double the cluster."""
    has_nodes_beside_pods = summary.details["target"] != "kubernetes"
    for record in (*summary.details["pod_lists"], *summary.details["node_lists"]):
        written = {f"{record['name']}.yaml"}
        if has_nodes_beside_pods and "node_list" in record:
            written.add(f"{record['node_list']}.yaml")
        for file in list_files(output / record["name"]):
            if file.name.endswith(_YAML) and file.name not in written:
                message = f"{file.path} is not from this run, but would be loaded with its folder. Remove it."
                yield Doubt(LEFTOVER_MANIFESTS, message)
