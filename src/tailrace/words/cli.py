"""`tailrace words`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from tailrace import words
from tailrace.sdk import Summary
from tailrace.sdk.cli import ReportFile, command_group, conclude, print_rows, progress_bar, say, with_options
from tailrace.sdk.contract import label
from tailrace.words.pipeline import PIPELINE
from tailrace.words.profiles.answers import shorten

app = command_group(
    "Exact word profiles of text corpora.\n\n\b\nExample:\n  tailrace words profile corpus/ -o profile"
)

Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write the profile.")]
Profile = Annotated[str, typer.Argument(metavar="PROFILE", help="A profile's folder.")]
Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", help="How many to list.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="Only this value of the group column.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]


@app.command()
@with_options(words.WordsOptions, without=["max_drift"])
def profile(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")],
    output: Output,
    options: words.WordsOptions,
    report: ReportFile = None,
) -> None:
    """Count the words of parquet, JSON Lines and text files into DIR/words.parquet.

    Prints the main figures; DIR/summary.json has them all. If a file is bad, nothing is written.

    \b
    Example:
      tailrace words profile corpus/ -o profile
      tailrace words profile 'dump/*.jsonl.gz' -o profile --doc-column text --ngrams 3
    """
    with progress_bar() as meter:
        summary = words.profile(inputs, output, options, meter=meter)
    _conclude(summary, report)


@app.command()
@with_options(words.WordsOptions, only=["top_ngrams", "kit_output", "threads", "memory"])
def merge(
    profiles: Annotated[list[str], typer.Argument(metavar="PROFILE...", help="The profiles' folders.")],
    output: Output,
    options: words.WordsOptions,
    report: ReportFile = None,
) -> None:
    """Add stored profiles together, without reading their text again.

    \b
    Example:
      tailrace words merge published/words/2026-03-* -o march
    """
    with progress_bar("merge") as meter:
        summary = words.merge(profiles, output, options, meter=meter)
    _conclude(summary, report)


def _conclude(summary: Summary, report: str | None) -> None:
    for name, value in summary.figures.items():
        print(f"{label(name)}: {value}")
    conclude(PIPELINE, summary, report)


@app.command()
def top(
    profile: Profile,
    limit: Limit = 20,
    group: Group = None,
    ngrams: Annotated[bool, typer.Option("--ngrams", help="List phrases, not words.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a stored profile's most common words or phrases.

    \b
    Example:
      tailrace words top profile -n 50
    """
    _print_counts(words.top(profile, limit, group=group, ngrams=ngrams), as_json)


@app.command()
def lookup(
    profile: Profile,
    wanted: Annotated[list[str], typer.Argument(metavar="WORD...", help="As they stand in the text.")],
    group: Group = None,
    as_json: AsJson = False,
) -> None:
    """Give the count, documents and rank of words, after the profile's tokenizer has read them.

    \b
    Example:
      tailrace words lookup profile river "Don't"
    """
    _print_counts(words.lookup(profile, wanted, group=group), as_json)


def _print_counts(rows: Sequence[words.WordCount], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print(json.dumps(asdict(row)))
    else:
        cells = [[shorten(row.word), row.count, row.documents, row.rank or "-"] for row in rows]
        print_rows(["word", "count", "documents", "rank"], cells)


@app.command()
@with_options(words.WordsOptions, only=["max_drift", "threads", "memory"])
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The earlier profile's folder.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The later one's.")],
    options: words.WordsOptions,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Give two profiles' Jensen-Shannon divergence, and the new, lost and most shifted words.

    Exits with 1 if the divergence is above --max-drift.

    \b
    Example:
      tailrace words compare february march --max-drift 0.1
    """
    with progress_bar("compare") as meter:
        found = words.compare(before, after, limit, options, meter=meter)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        print(f"Jensen-Shannon divergence: {found.divergence:.6f}")
        print(f"new words: {found.new_words}\nlost words: {found.lost_words}")
        for title, changes in (("shifted", found.shifted), ("new", found.new), ("lost", found.lost)):
            if changes:
                print()
                cells = [
                    [shorten(c.word), c.before, c.after, f"{c.log_odds:+.2f}", f"{c.z:+.1f}"] for c in changes
                ]
                print_rows([title, "before", "after", "log-odds", "z"], cells)
    if options.max_drift is not None and found.divergence > options.max_drift:
        say(f"The divergence is above the limit of {options.max_drift:g}.")
        raise typer.Exit(1)
