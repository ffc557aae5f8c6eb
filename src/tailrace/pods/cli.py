"""`tailrace pods`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated

import typer

from tailrace import pods
from tailrace.pods.options import POLICIES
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


_SIMULATION_OPTIONS = ("queueing", "seeds", "policy_file")
_WORKLOAD_OPTIONS = (
    *("encoding", "target", "gpu_resource", "nodes", "column_map", "epoch", "ignore_models", "node_memory"),
    *("start", "end", "gpu_models", "qos", "phases", "load", "seed", "accept", "threads", "memory"),
)


@app.command()
@with_options(pods.PodsOptions, without=["simulate", "other_clusters", *_SIMULATION_OPTIONS])
def convert(
    lists: Annotated[list[str], typer.Argument(metavar="LIST...", help="Pod and node lists, or folders.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    options: pods.PodsOptions,
    report: ReportFile = None,
) -> None:
    """Write each list X.csv as DIR/X/X.yaml, with the node list beside each pod list.

    It knows Slurm's sacct, sinfo and scontrol output, the Alibaba, Helios, Acme and Philly traces, SWF,
    and what a column map describes. Prints the folders written. If any row is bad, nothing is written.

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
def export_slurm(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Where to write sacct.txt and sinfo.txt.")],
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="The period's start, in ISO 8601.")],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="Its end, which is not part of it.")],
    clusters: Annotated[
        str, typer.Option(metavar="A,B", help="Slurm's clusters, or all. Default: the local one.")
    ] = "",
) -> None:
    """Export the jobs that ended in a period, and all nodes, from Slurm.

    A time with no offset is local. Periods that adjoin have each job exactly once.

    \b
    Example:
      tailrace pods export-slurm march --from 2026-03-01 --to 2026-04-01
    """
    conclude(PIPELINE, pods.export_slurm(folder, start, end, clusters.split(",") if clusters else []))


@app.command()
@with_options(pods.PodsOptions, only=[*_WORKLOAD_OPTIONS, *_SIMULATION_OPTIONS])
def simulate(
    lists: Annotated[list[str], typer.Argument(metavar="LIST...", help="A pod list, and perhaps its nodes.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write the results.")],
    options: pods.PodsOptions,
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy", metavar="NAME", help=f"Give it once for each policy. Default: {', '.join(POLICIES)}."
        ),
    ] = None,
    clusters: Annotated[
        list[str] | None,
        typer.Option(
            "--cluster",
            metavar="SHAPES",
            help="Once for each cluster, such as `16x gpus=8 cpu=96 memory=768G model=a100`."
            " With + in front, its nodes are added to the node list's.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Find out what scheduling policies, or other clusters, would do with a workload. It needs no cluster.

    Jobs arrive, wait and leave at their times. With --load, they are shuffled and placed one by one, and
    none leaves. Writes each run's tables, which `compare` takes, and report.html.

    \b
    Example:
      tailrace pods simulate pods.csv --nodes nodes.csv --policy best-fit --policy fgd --load 1.3 -o filled
      tailrace pods simulate march --policy packing --queueing backfill --cluster "+1x gpus=8 cpu=96" -o more
    """
    from tailrace.pods.simulating.report import figures_table

    options = pods.PodsOptions.parse(
        options.model_dump() | {"other_clusters": clusters or []}, "command line"
    )
    names = [name.strip() for policy in policies or POLICIES for name in policy.split(",")]
    with without_imports(PIPELINE.unneeded_imports), progress_bar() as meter:
        summary = pods.simulate(lists, output, names, options, meter=meter)
    if as_json:
        print(json.dumps(summary.details["simulation"], indent=1))
    else:
        table = figures_table(summary.details["simulation"])
        print_rows(table.columns, table.rows)
    conclude(PIPELINE, summary)
    say(f"The report is {locate(output) / 'report.html'}")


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
        list[str], typer.Argument(metavar="DIR...", help="The results of replays or simulations.")
    ],
    report: Annotated[
        str | None,
        typer.Option("--output", "-o", "--report", metavar="FILE", help="Also write an HTML report."),
    ] = None,
) -> None:
    """Set replays and simulations side by side.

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
