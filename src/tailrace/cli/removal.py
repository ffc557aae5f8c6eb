"""`tailrace erase` and `tailrace rename`."""

from typing import Annotated

import typer

import tailrace
from tailrace.sdk.cli import Home, PipelineName, print_rows, say, show_log
from tailrace.sdk.errors import TailraceError, UsageError
from tailrace.sdk.resources import format_size


def erase(
    feed: PipelineName,
    partition: Annotated[
        str | None, typer.Argument(metavar="[PARTITION]", help="Default: the whole feed.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Erase. Without this, it only lists what would go.")
    ] = False,
    home: Home = None,
) -> None:
    """Remove a partition or a feed for good: every version, and all that was made from it or quotes it.

    It never touches inputs. Only a forced run of the partition publishes it again.

    \b
    Example:
      tailrace erase words 2026-01-31 --yes
    """
    from tailrace.sdk.summary import counted

    show_log()
    erasure = tailrace.erase(feed, partition, yes=yes, home=home)
    rows = [
        [one["feed"], one["partition"], one["versions"], format_size(one["size"]), one["made_from"] or ""]
        for one in erasure["partitions"]
    ]
    print_rows(["feed", "partition", "versions", "size", "made from"], rows)
    for folder in erasure["inputs"]:
        say(f"The input stays: {folder}")
    if not yes:
        raise UsageError(
            "nothing was erased. To erase these, with their runs and the feeds' caches, add --yes."
        )
    say(f"Erased {counted(len(rows), 'partitions')}.")
    if copies := erasure["to_run_again"]:
        raise TailraceError(
            f"these still list names that only the erased data had: {', '.join(copies)}. Run each again with"
            " --force. The names are gone once its earlier versions have been removed."
        )


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    home: Home = None,
) -> None:
    """Move a feed's datasets, history, trace ids and landing folder to another name.

    Change the name in tailrace.yaml too, before or after.

    \b
    Example:
      tailrace rename news press
    """
    from tailrace.config.workspace import Workspace
    from tailrace.sdk.summary import counted

    say(f"Moved {counted(tailrace.rename(old, new, home=home), 'partitions')} from {old} to {new}.")
    if new not in Workspace(home).feeds:
        say(f"Now change {old} to {new} in tailrace.yaml: under feeds, and wherever else it is named.")
