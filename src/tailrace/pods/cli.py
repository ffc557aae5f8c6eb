"""`tailrace pods`."""

from __future__ import annotations

import sys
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


class _NoPandas:
    """pyarrow imports pandas, if it can, when it first meets a Python value. That takes as long as converting
    100,000 pods, and nothing here needs it. Inside the `with` block, it cannot.
    """

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *error: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is not loaded in this command", name=name)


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
    with _NoPandas(), progress_bar() as meter:
        summary = pods.convert(lists, output, options, meter=meter)
    for record in (*summary.details["pod_lists"], *summary.details["node_lists"]):
        print(printable(str(locate(output) / record["name"])))
    conclude(PIPELINE, summary, report)
