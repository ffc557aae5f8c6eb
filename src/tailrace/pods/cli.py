"""`tailrace pods`."""

from __future__ import annotations

from typing import Annotated

import typer

from tailrace import pods
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk.cli import ReportFile, command_group, conclude, progress_bar, with_options
from tailrace.sdk.contract import printable
from tailrace.sdk.storage import locate

app = command_group(
    "GPU cluster traces to Kubernetes YAML.\n\n\b\nExample:\n  tailrace pods convert *.csv -o out"
)


@app.callback()
def _group() -> None:
    # Without a callback, Typer would fold the only command into the group.
    pass


@app.command()
@with_options(pods.PodsOptions, without=["memory"])
def convert(
    lists: Annotated[list[str], typer.Argument(metavar="CSV...", help="Pod and node lists, or folders.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    options: pods.PodsOptions,
    report: ReportFile = None,
) -> None:
    """Write each list X.csv as DIR/X/X.yaml, with the node list beside each pod list.

    Lists are told by their headers: Alibaba's v2023, v2025 and v2026 GPU traces, or a column map's.
    Prints the folders written. If any row is bad, nothing is written.

    \b
    Example:
      tailrace pods convert openb_pod_list_default.csv openb_node_list_gpu_node.csv -o out
      tailrace pods convert traces/ -o out --target kwok --load 1.3 --seed 7
    """
    with progress_bar() as meter:
        summary = pods.convert(lists, output, options, meter=meter)
    for record in (*summary.details["pod_lists"], *summary.details["node_lists"]):
        print(printable(str(locate(output) / record["name"])))
    conclude(PIPELINE, summary, report)
