"""`tailrace pods`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import typer

from tailrace import pods
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk.cli import (
    ReportFile,
    command_group,
    conclude,
    print_rows,
    progress_bar,
    say,
    show_log,
    with_options,
    without_imports,
)
from tailrace.sdk.errors import printable
from tailrace.sdk.storage.locations import locate
from tailrace.sdk.summary import figure_heading, format_figure

app = command_group(
    "GPU cluster traces to Kubernetes YAML, and to scheduling experiments."
    "\n\n\b\nExample:\n  tailrace pods convert *.csv -o out"
)


@app.command()
@with_options(pods.PodsOptions)
def convert(
    lists: Annotated[list[str], typer.Argument(metavar="LIST...", help="Pod and node lists, or folders.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    options: pods.PodsOptions,
    report: ReportFile = None,
) -> None:
    """Write each list X.csv as DIR/X/X.yaml, with the node list beside each pod list.

    It knows Slurm's sacct, sinfo and scontrol output, the Alibaba, Helios, Acme and Philly traces, and
    what a column map describes. Prints the folders written. If any row is bad, nothing is written.

    \b
    Example:
      tailrace pods convert openb_pod_list_default.csv openb_node_list_gpu_node.csv -o out
      tailrace pods convert sacct.txt sinfo.txt -o out --target kwok --times --gang volcano
      tailrace pods convert traces/ -o out --target kwok --load 1.3 --seed 7
    """
    with without_imports(PIPELINE.unneeded_imports), progress_bar() as meter:
        summary = pods.convert(lists, output, options, meter=meter)
    for record in (*summary.details["pod_lists"], *summary.details["node_lists"]):
        print(printable(str(locate(output) / record["name"])))
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(pods.ReplayOptions)
def replay(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A pod list's folder, as converted.")],
    kubeconfig: Annotated[str, typer.Option(metavar="FILE", help="The cluster to use. There is no default.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write the results.")],
    options: pods.ReplayOptions,
) -> None:
    """Create each pod when it arrives, remove it when it has run, and record what the scheduler did.

    A bare kube-apiserver and kube-scheduler are enough. Writes pods.parquet, timeline.parquet, replay.json
    and report.html. Removes what it created, also after Ctrl-C.

    \b
    Example:
      tailrace pods convert sacct.txt sinfo.txt -o out --target kwok --times
      tailrace pods replay out/sacct --kubeconfig lab/kubeconfig -o packing --speedup 600
    """
    show_log()
    with progress_bar() as meter:
        summary = pods.replay(folder, kubeconfig, output, options, meter=meter)
    _print_figures({"value": summary.figures})
    conclude(PIPELINE, summary)
    say(f"The report is {locate(output) / 'report.html'}")


@app.command()
def compare(
    replays: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="The results of two or more replays.")
    ],
    report: Annotated[
        str | None,
        typer.Option("--output", "-o", "--report", metavar="FILE", help="Also write an HTML report."),
    ] = None,
) -> None:
    """Set replays side by side.

    \b
    Example:
      tailrace pods compare spreading packing -o comparison.html
    """
    summary = pods.compare_replays(replays, report)
    _print_figures(summary.details["figures"])
    for warning in summary.warnings:
        say(f"warning: {warning}")


def _print_figures(columns: Mapping[str, Mapping[str, float]]) -> None:
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    rows = [
        [
            figure_heading(name),
            *(format_figure(name, own[name]) if name in own else "" for own in columns.values()),
        ]
        for name in names
    ]
    print_rows(["figure", *columns], rows)
