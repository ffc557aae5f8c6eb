"""Convert lists, and replay the result, with no workspace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tailrace.pods.options import PodsOptions, ReplayOptions
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk import Summary
from tailrace.sdk.direct import as_locations, find_inputs, run_direct
from tailrace.sdk.lazy import lazy
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, PathLike, list_files, locate

_YAML = (".yaml", ".yml")
_run_replay = lazy("tailrace.pods.replaying.running:run_replay")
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
    summary = run_direct(PIPELINE, options, files, output, meter, unread=unread)
    return replace(summary, warnings=[*summary.warnings, *_leftover_warnings(locate(output), summary)])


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
    """Set replays side by side: in `details["figures"]` by their folders' names, and in an HTML report."""
    return _compare(as_locations(folders), locate(report) if report else None)


def _leftover_warnings(output: Location, summary: Summary) -> Iterator[str]:
    """A consumer loads a whole folder, so an earlier run's node list would double the cluster."""
    has_nodes_beside_pods = summary.details["target"] != "kubernetes"
    for record in (*summary.details["pod_lists"], *summary.details["node_lists"]):
        written = {f"{record['name']}.yaml"}
        if has_nodes_beside_pods and "node_list" in record:
            written.add(f"{record['node_list']}.yaml")
        for file in list_files(output / record["name"]):
            if file.name.endswith(_YAML) and file.name not in written:
                yield f"{file.path} is not from this run, but would be loaded with its folder."
