"""`tailrace clean` and `tailrace doctor`."""

from itertools import chain
from typing import Annotated

import typer

from tailrace.sdk.cli import Home, print_rows, say
from tailrace.sdk.errors import printable
from tailrace.sdk.resources import format_size


def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
    keep: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Versions to keep, the current one included. Default: keep_versions."
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Remove what dead runs left, and the versions, partitions, records, cache and logs past their bounds.

    Never touches landing, a held version, or a run that is going on.

    \b
    Example:
      tailrace clean --dry-run
    """
    from tailrace.airflow.local.logs import excess_logs
    from tailrace.config.workspace import open_workspace
    from tailrace.runner.housekeeping import find_leftovers

    workspace, found = open_workspace(home), []
    # Each is removed as it is found, which leaves a run no time to resume it in between.
    for leftover in chain(find_leftovers(workspace, keep), excess_logs(workspace)):
        found.append(leftover)
        if not dry_run:
            leftover.remove()
    if found:
        print_rows(["what", "size", "where"], [[f.kind, format_size(f.size), f.location] for f in found])
    size = format_size(sum(leftover.size for leftover in found))
    say(
        f"{'Would remove' if dry_run else 'Removed'} {len(found):,}, with {size}."
        if found
        else "Nothing to remove."
    )


def doctor(
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Also have Airflow send a test through each notifier.")
    ] = False,
    home: Home = None,
) -> None:
    """Check the installation and the workspace, and say how to fix what is wrong.

    Exits with 1 if something is broken. A missing optional part is only noted.

    \b
    Example:
      tailrace doctor --home ~/etl
    """
    from tailrace.cli.diagnosis import diagnose, send_test_alert

    is_well = True
    for finding in chain(diagnose(home), map(send_test_alert, [home] if test_alert else [])):
        print(printable(f"{finding.level:<7} {finding.subject}: {finding.text}"), flush=True)
        is_well &= finding.level != "broken"
    raise typer.Exit(0 if is_well else 1)
