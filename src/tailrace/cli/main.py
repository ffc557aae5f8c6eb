"""The entry point. A command's module is imported only when it is asked for, to keep start-up quick."""

from __future__ import annotations

import atexit
import gc
import os
import pkgutil
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tailrace import __version__
from tailrace.sdk.cli import new_app, say
from tailrace.sdk.errors import TailraceError, explain

# Name: (module and attribute under tailrace, line in the overview).
COMMANDS = {
    "demo": ("cli.server:demo", "Run every DAG on the samples in a real Airflow."),
    "up": ("cli.server:up", "Start Airflow on this machine and keep it running."),
    "run": ("cli.datasets:run", "Publish one partition, without Airflow."),
    "status": ("cli.datasets:status", "Show the state of each partition."),
    "path": ("cli.datasets:path", "Print where a partition's current dataset is."),
    "query": ("cli.query:query", "Run SQL over the published datasets."),
    "verify": ("cli.datasets:verify", "Check a dataset, a BAM file or an AGD dataset."),
    "history": ("cli.versions:history", "List a partition's versions."),
    "diff": ("cli.versions:diff", "Show how two versions differ."),
    "approve": ("cli.versions:approve", "Make a held version current."),
    "reject": ("cli.versions:reject", "Drop a held version."),
    "rollback": ("cli.versions:rollback", "Make an earlier version current again."),
    "backfill": ("cli.backfill:backfill", "Have Airflow rerun the days that need it."),
    "erase": ("cli.removal:erase", "Remove a partition or a feed for good."),
    "rename": ("cli.removal:rename", "Move a feed's datasets and history to another name."),
    "new": ("cli.new:new", "Start a pipeline of your own."),
    "clean": ("cli.upkeep:clean", "Remove what dead runs left, and what is past its bound."),
    "doctor": ("cli.upkeep:doctor", "Check the installation."),
    "compile": ("cli.compiling:compile_kernels", "Compile the kernels, so that a first run is quick."),
    "traces": ("traces.cli:app", "Spans to TraceVAE's stores of trace graphs."),
    "pods": ("pods.cli:app", "GPU cluster traces to Kubernetes YAML."),
    "words": ("words.cli:app", "Exact word profiles of text corpora."),
    "genomics": ("genomics.cli:app", "Align, sort, merge and mark sequencing reads."),
    "monitor": ("cli.monitor:monitor", "Follow makeflow, Snakemake and Nextflow workflows."),
}


def _commands_of(name: str) -> str | None:
    """An installed pipeline may bring commands of its own."""
    from tailrace.sdk.registry import Registry

    pipeline = Registry().get(name)
    return pipeline.commands if pipeline else None


class LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        place = f"tailrace.{COMMANDS[cmd_name][0]}" if cmd_name in COMMANDS else _commands_of(cmd_name)
        if place is None:
            return None
        target = pkgutil.resolve_name(place)
        if not isinstance(target, typer.Typer):
            function, target = target, new_app(add_completion=False)
            target.command()(function)
        command = typer.main.get_command(target)
        command.name = cmd_name
        return command

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])


app = new_app(cls=LazyCommands, no_args_is_help=True)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tailrace {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """ETL pipelines that run in one process or on Apache Airflow.

    Exit status: 0 done, 1 the work failed, 2 bad input or usage.

    \b
    Example:
      tailrace demo
    """


def main() -> None:
    # Imports make many objects and no garbage; looking for some costs a short command a tenth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Pydantic would spend 50 ms looking through every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # NumPy's threads for linear algebra would each spin for a tenth of a second after it is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # As an exception, so that temporary files are removed and the run is recorded as failed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tailrace")
    except Exception as error:
        message = explain(error)
        if message is None or os.environ.get("TAILRACE_DEBUG"):
            raise
        say(f"tailrace: {message}")
        sys.exit(error.exit_status if isinstance(error, TailraceError) else 1)
