"""`tailrace query`."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from tailrace.sdk.cli import Home, print_rows, say, show_log
from tailrace.sdk.errors import UsageError
from tailrace.sdk.storage.atomic import copy_file
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.summary import counted

_FORMS = {".csv": "csv", ".tsv": "tsv", ".json": "json", ".jsonl": "jsonl", ".parquet": "parquet"}


def query(
    sql: Annotated[
        str,
        typer.Argument(metavar="[SQL]", show_default=False, help="DuckDB's SQL, or - for standard input."),
    ] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help=f"Write a file or URL: {', '.join(_FORMS)}."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="In CSV and TSV, leave text that looks like a formula as it is.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Answer even if failed or held partitions are left out.")
    ] = False,
    home: Home = None,
) -> None:
    """Run SQL over the current version of every partition. With no SQL, list the tables.

    A table is called FEED.TABLE, and has a column `partition`.

    \b
    Example:
      tailrace query "SELECT partition, count FROM words.words WHERE word = 'bridge' ORDER BY 1"
    """
    from tailrace.config.workspace import open_workspace
    from tailrace.sql.engine import run_query

    workspace, target = open_workspace(home), locate(output) if output else None
    form = _form(as_json, as_csv, target)
    if target and _lies_in(target, workspace.published):
        raise UsageError(f"{target}: only runs may write in {workspace.published}. Choose another place.")
    if sql == "-":
        sql = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    show_log()
    with run_query(workspace, sql, partial=partial) as result:
        if form is None:
            print_rows(result.columns, result.rows_as_text())
            return
        guard_formulas = form in ("csv", "tsv") and not raw
        file = result.write(form, guard_formulas=guard_formulas)
        if guard_formulas and (count := result.formula_count()):
            say(
                f"warning: put ' before {counted(count, 'cells')} that a spreadsheet would run as a formula."
                " --raw, JSON and parquet keep such text as it is."
            )
        if target:
            copy_file(file, target)
            say(f"Wrote {counted(result.row_count, 'rows')} to {target}.")
        else:
            with file.open("rb") as rows:
                shutil.copyfileobj(rows, sys.stdout.buffer)


def _form(as_json: bool, as_csv: bool, target: Location | None) -> str | None:
    asked = "jsonl" if as_json else "csv" if as_csv else None
    named = _FORMS.get(target.suffix.lower()) if target else None
    if as_json and as_csv:
        raise UsageError("choose --json or --csv, not both.")
    if asked and named and not asked.startswith(named):
        raise UsageError(
            f"{target}: this name does not fit --{'json' if as_json else 'csv'}. Leave that flag out."
        )
    if target and not (asked or named):
        raise UsageError(f"{target}: end the name in {', '.join(_FORMS)}, to say which format to write.")
    return asked or named


def _lies_in(target: Location, folder: Location) -> bool:
    if isinstance(target, Path) and isinstance(folder, Path):
        return target.resolve().is_relative_to(folder.resolve())
    return str(target).startswith(f"{folder}".rstrip("/") + "/")
