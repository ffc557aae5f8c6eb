"""`tailrace run`, `status`, `path` and `verify`."""

import json
from typing import Annotated

import typer

import tailrace
from tailrace.core.errors import UsageError, printable, shown
from tailrace.core.terminal import Home, PipelineName, print_rows, progress_bar, say, show_log


def run(
    pipeline: PipelineName,
    partition: Annotated[str | None, typer.Option(metavar="P", help="A date, or a name.")] = None,
    input: Annotated[
        str | None, typer.Option(metavar="PATH", help="A file, folder or URL to read in place of landing.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set an option. Reruns keep it.")
    ] = None,
    reset_options: Annotated[
        bool, typer.Option("--reset-options", help="Forget the options that earlier runs set.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Recompute even if nothing changed.")] = False,
    home: Home = None,
) -> None:
    """Publish one landing partition, without Airflow, and print where its dataset is.

    \b
    Example:
      tailrace run words --partition 2026-01-31 --set doc_column=text
    """
    options = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set {shown(setting)}: write it as KEY=VALUE.")
        options[key.strip().replace("-", "_")] = value
    show_log()
    with progress_bar(pipeline) as meter:
        result = tailrace.run(
            pipeline,
            partition,
            input=input,
            options=options,
            force=force,
            reset_options=reset_options,
            home=home,
            meter=meter,
        )
    print(result.path)


def status(
    pipeline: Annotated[str | None, typer.Argument(metavar="PIPELINE", help="Default: all.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    home: Home = None,
) -> None:
    """Show whether each partition is published, stale, missing, failed or running.

    \b
    Example:
      tailrace status words --json
    """
    partitions = tailrace.status(pipeline, home=home)
    if as_json:
        for partition in partitions:
            print(json.dumps(partition))
    elif partitions:
        columns = ("pipeline", "partition", "state", "detail")
        print_rows(columns, [[partition[column] for column in columns] for partition in partitions])
    else:
        say("No partitions yet. Put files in landing/<pipeline>/<date>/ in the workspace.")


def path(
    pipeline: PipelineName,
    partition: Annotated[str, typer.Argument(metavar="PARTITION")],
    home: Home = None,
) -> None:
    """Print the folder of a partition's current version.

    \b
    Example:
      ls "$(tailrace path words 2026-01-31)"
    """
    print(tailrace.path(pipeline, partition, home=home))


def verify(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A dataset's folder, a BAM file or an AGD dataset.")
    ],
    home: Home = None,
) -> None:
    """Check a dataset against its manifest, or read every record of a BAM or AGD.

    With --home, a relative path that is not found here is looked for in the workspace.

    \b
    Example:
      tailrace verify tailrace-home/published/words/2026-01-31
    """
    from tailrace.core.storage.locations import locate

    location = locate(path)
    if home and not location.exists():
        location = locate(path, locate(home))
    print(printable(f"{path}: ok, {tailrace.verify(location)}"))
