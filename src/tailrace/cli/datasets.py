"""`tailrace run`, `status`, `path` and `verify`."""

import json
from typing import Annotated, Any

import typer

import tailrace
from tailrace.cli.backfill import parse_settings
from tailrace.sdk.cli import (
    Home,
    PipelineName,
    print_rows,
    progress_bar,
    say,
    show_log,
    without_imports,
)
from tailrace.sdk.errors import TailraceError, one_line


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
    refetch: Annotated[bool, typer.Option("--refetch", help="Run the feed's fetch command again.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would be done and read.")
    ] = False,
    home: Home = None,
) -> None:
    """Publish one partition, without Airflow, and print where its dataset is.

    Exits with 1 if a check holds the result back.

    \b
    Example:
      tailrace run words --partition 2026-01-31 --set doc_column=text
    """
    options = parse_settings(settings)
    show_log()
    if dry_run:
        _print_preview(pipeline, partition, input, options, (force, reset_options, refetch), home)
        return
    from tailrace.config.workspace import Workspace

    unneeded = Workspace(home).feed(pipeline).pipeline.unneeded_imports
    with without_imports(unneeded), progress_bar(pipeline) as meter:
        result = tailrace.run(
            pipeline,
            partition,
            input=input,
            options=options,
            force=force,
            reset_options=reset_options,
            refetch=refetch,
            home=home,
            meter=meter,
        )
    print(one_line(result.path))


def _print_preview(
    feed: str,
    partition: str | None,
    input: str | None,
    options: dict[str, str],
    switches: tuple[bool, bool, bool],
    home: str | None,
) -> None:
    from tailrace.api import make_request
    from tailrace.config.workspace import Workspace
    from tailrace.plan.preview import preview

    workspace = Workspace(home)
    request = make_request(workspace, feed, partition, input, options, *switches)
    for number, table in enumerate(preview(workspace, workspace.feed(feed), request)):
        print("\n" * bool(number) + table.title)
        print_rows(table.columns, table.rows)
        if table.note:
            say(table.note)


def status(
    pipeline: Annotated[str | None, typer.Argument(metavar="FEED", help="Default: all.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything needs a person.")] = False,
    home: Home = None,
) -> None:
    """Show whether each partition is published, stale, missing, failed, running, held or damaged.

    \b
    Example:
      tailrace status words --json
    """
    from tailrace.config.workspace import open_workspace
    from tailrace.plan.report import survey_workspace

    show_log()
    report = survey_workspace(open_workspace(home), pipeline)
    for problem in report.problems:
        say(f"warning: {problem}")
    partitions = [status.as_dict() for status in report.statuses]
    if as_json:
        for partition in partitions:
            print(json.dumps(partition))
    elif partitions:
        rows = [[p["pipeline"], p["partition"], p["state"], _with_warnings(p)] for p in partitions]
        print_rows(["feed", "partition", "state", "detail"], rows)
    else:
        say(
            "No partitions yet. Put files in landing/<pipeline>/<date>/ in the workspace."
            " For a feed with an input, see `tailrace doctor`."
        )
    for note in report.notes():
        say(note)
    if check and (found := report.for_a_person()):
        raise TailraceError("\n  ".join(["these need a person:", *found]))


def _with_warnings(partition: dict[str, Any]) -> str:
    return "; ".join([partition["detail"], *(f"warning: {warning}" for warning in partition["warnings"])])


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
    print(one_line(tailrace.path(pipeline, partition, home=home)))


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
    from tailrace.sdk.storage.locations import locate

    location = locate(path)
    if home and not location.exists():
        location = locate(path, locate(home))
    print(one_line(f"{path}: ok, {tailrace.verify(location)}"))
