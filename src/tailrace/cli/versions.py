"""`tailrace history`, `diff`, `approve`, `reject` and `rollback`."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

import tailrace
from tailrace.sdk.cli import Home, PipelineName, print_rows, say, show_log
from tailrace.sdk.errors import TailraceError, UsageError, one_line

Partition = Annotated[str, typer.Argument(metavar="PARTITION", help="A date, or a name.")]
Partitions = Annotated[list[str], typer.Argument(metavar="PARTITION...", help="Dates, or names.")]
HeldVersion = Annotated[
    str | None,
    typer.Option("--version", metavar="V", help="Only if this is the held version, or starts its name."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
_VERSION_HELP = "A version, the start of its name, current or held."


def history(feed: PipelineName, partition: Partition, as_json: AsJson = False, home: Home = None) -> None:
    """List a partition's stored versions, newest first, and who made each one current.

    \b
    Example:
      tailrace history words 2026-01-31
    """
    versions = tailrace.history(feed, partition, home=home)
    if as_json:
        print("\n".join(map(json.dumps, versions)))
        return
    rows = [
        [
            v["version"],
            ", ".join([v["state"], *(key.replace("_", " ") for key in ("rolled_back", "damaged") if v[key])]),
            _moment(v["published_at"]),
            f"{v['rows_out']:,}",
            len(v["warnings"]),
            _last_change(v),
        ]
        for v in versions
    ]
    print_rows(["version", "state", "made (UTC)", "rows", "warnings", "last change"], rows)


def _moment(time: str) -> str:
    return time[:19].replace("T", " ")


def _last_change(version: dict[str, Any]) -> str:
    return "".join(f"{c['action']} by {c['by']} at {_moment(c['at'])}" for c in version["changes"][:1])


def diff(
    feed: PipelineName,
    partition: Partition,
    before: Annotated[str | None, typer.Argument(metavar="[A]", help=_VERSION_HELP)] = None,
    after: Annotated[str | None, typer.Argument(metavar="[B]", help="Default: current.")] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Show the inputs, options, figures and files that differ between two versions.

    By default, the current version is compared with the held one, or else the one before it with the current.

    \b
    Example:
      tailrace diff words 2026-01-31
    """
    from tailrace.sdk.resources import format_size
    from tailrace.sdk.summary import format_figure

    found = tailrace.diff(feed, partition, before, after, home=home)
    if as_json:
        print(json.dumps(found))
        return

    def cell(kind: str, name: str, value: Any) -> str:
        if value is None or kind == "options":
            return "-" if value is None else json.dumps(value, ensure_ascii=False)
        return format_figure(name, value) if kind == "figures" else format_size(value)

    print(f"before: {found['before']}\nafter:  {found['after']}\n")
    rows = [
        [kind[:-1], item["name"], *(cell(kind, item["name"], item[side]) for side in ("before", "after"))]
        for kind in ("inputs", "options", "figures", "files")
        for item in found[kind]
    ]
    print_rows(["what", "name", "before", "after"], rows) if rows else print("They do not differ.")


def approve(
    feed: PipelineName, partitions: Partitions, version: HeldVersion = None, home: Home = None
) -> None:
    """Make each partition's held version current, although it failed a check. Prints its folder.

    \b
    Example:
      tailrace approve words 2026-01-31 2026-02-01
    """

    def approve_one(partition: str) -> None:
        current = tailrace.approve(feed, partition, version=version, home=home)
        say(f"{feed} {partition}: approved. The current version is now {current['version']}.")
        print(one_line(current["path"]))

    _for_each(partitions, version, approve_one)


def reject(
    feed: PipelineName, partitions: Partitions, version: HeldVersion = None, home: Home = None
) -> None:
    """Drop each partition's held version, and the options that were set for it.

    Only a forced run makes the same version again.

    \b
    Example:
      tailrace reject words 2026-01-31
    """

    def reject_one(partition: str) -> None:
        say(f"{feed} {partition}: rejected {tailrace.reject(feed, partition, version=version, home=home)}.")

    _for_each(partitions, version, reject_one)


def _for_each(partitions: list[str], version: str | None, act: Callable[[str], None]) -> None:
    """An error in one partition stops no other, and fails the command at its end."""
    if version and len(partitions) > 1:
        raise UsageError("--version names the version of one partition, and several are given.")
    show_log()
    errors = []
    for partition in dict.fromkeys(partitions):
        try:
            act(partition)
        except TailraceError as error:
            errors.append(error)
    for earlier in errors[:-1]:
        say(f"tailrace: {earlier}")
    if errors:
        raise errors[-1]


def rollback(
    feed: PipelineName,
    partition: Partition,
    to: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Default: the version that the current one replaced."),
    ] = None,
    home: Home = None,
) -> None:
    """Make an earlier version current again. Prints its folder.

    Only a forced run publishes the inputs of the replaced version again.

    \b
    Example:
      tailrace rollback words 2026-01-31
    """
    show_log()
    version = tailrace.rollback(feed, partition, to, home=home)
    say(
        f"{feed} {partition}: rolled back to {version['version']}."
        " It stays until the files change or a run is forced."
    )
    print(one_line(version["path"]))
