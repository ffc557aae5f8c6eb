"""`tailrace words`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any

import typer

from tailrace import words
from tailrace.sdk import Pipeline, Summary
from tailrace.sdk.cli import ReportFile, command_group, conclude, print_rows, progress_bar, say, with_options
from tailrace.sdk.errors import one_line, printable
from tailrace.sdk.resources import keep_freed_memory
from tailrace.sdk.summary import counted, format_figure, label
from tailrace.words.clean.pipeline import PIPELINE as CLEAN_PIPELINE
from tailrace.words.pipeline import PIPELINE
from tailrace.words.profiles.answers import group_name, shorten

app = command_group(
    "Exact word profiles of text corpora.\n\n\b\nExample:\n  tailrace words profile corpus/ -o profile"
)


@app.callback()
def _group() -> None:
    keep_freed_memory()


Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write the profile.")]
Profile = Annotated[str, typer.Argument(metavar="PROFILE", help="A profile's folder.")]
Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", help="How many to list.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="Only this value of the group column.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Source = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="The profile's corpus, if it has moved or the profile does not record it."
    ),
]
Each = Annotated[int, typer.Option(metavar="N", help="How many documents to list for each text.")]
Exact = Annotated[bool, typer.Option("--exact", help="Only texts in which every byte is the same.")]
Everything = Annotated[bool, typer.Option("--all", help="List them all, with no limit.")]

_REREADING_OPTIONS = ["doc_column", "input_format", "text_document", "encoding", "accept", "threads"]


@app.command()
@with_options(words.WordsOptions, without=["max_drift"])
def profile(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")],
    output: Output,
    options: words.WordsOptions,
    report: ReportFile = None,
) -> None:
    """Count the words of a corpus into DIR/words.parquet.

    It reads parquet, Arrow, JSON, CSV, TSV, WET and text files, which may be compressed or in tar archives.
    It prints the main figures, and DIR/summary.json has them all. If a file is bad, nothing is written.

    \b
    Example:
      tailrace words profile corpus/ -o profile
      tailrace words profile 'dump/*.jsonl.gz' -o profile --doc-column text --ngrams 3
      tailrace words profile chats.jsonl -o profile --doc-column messages.content
    """
    with progress_bar() as meter:
        summary = words.profile(inputs, output, options, meter=meter)
    _conclude(summary, report)


@app.command()
@with_options(
    words.WordsOptions, only=["top_ngrams", "near_duplicates", "kit_output", "accept", "threads", "memory"]
)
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


@app.command()
@with_options(words.CleanOptions)
def clean(
    profile: Profile,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where to write the corpus.")],
    options: words.CleanOptions,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="PROFILE", help="Also remove copies of its documents. It needs signatures."),
    ] = None,
    source: Source = None,
    report: ReportFile = None,
) -> None:
    """Write a profile's corpus to DIR/clean, without its duplicates, near-duplicates and leaks.

    Each file keeps its format and every field. DIR/removed.parquet says what each removed document matched.

    \b
    Example:
      tailrace words clean tuesday -o fresh --against monday --test-sets benchmarks/
    """
    with progress_bar() as meter:
        summary = words.clean(profile, output, options, against=against or (), source=source, meter=meter)
    _conclude(summary, report, CLEAN_PIPELINE)


def _conclude(summary: Summary, report: str | None, pipeline: Pipeline[Any] = PIPELINE) -> None:
    for name, value in summary.figures.items():
        print(f"{label(name)}: {value}")
    conclude(pipeline, summary, report)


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
@with_options(words.WordsOptions, only=["max_drift", "accept", "threads", "memory"])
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
        if found.groups:
            print()
            cells = [
                [
                    group_name(g.group),
                    f"{g.divergence:.6f}",
                    g.documents_before,
                    g.documents_after or "vanished",
                ]
                for g in found.groups[:limit]
            ]
            print_rows(["group", "divergence", "documents before", "documents after"], cells)
    _warn(found.warnings)
    if options.max_drift is not None and found.divergence > options.max_drift:
        say(f"The divergence is above the limit of {options.max_drift:g}.")
        raise typer.Exit(1)


@app.command()
@with_options(words.WordsOptions, only=_REREADING_OPTIONS)
def find(
    profile: Profile,
    phrase: Annotated[list[str], typer.Argument(metavar="WORD...", help="A word, or a phrase's words.")],
    options: words.WordsOptions,
    limit: Limit = 20,
    everything: Everything = False,
    source: Source = None,
    as_json: AsJson = False,
) -> None:
    """List the documents that hold a word or a phrase, by reading the profile's files again.

    The options that say how to read files apply only to --source.

    \b
    Example:
      tailrace words find profile "flood warning"
    """
    with progress_bar("find") as meter:
        most = None if everything else limit
        found = words.find(profile, " ".join(phrase), most, options, source=source, meter=meter)
    lines = (
        json.dumps(vars(document)) if as_json else f"{_place(document)}: {one_line(document.excerpt)}"
        for document in found.documents
    )
    while some := list(islice(lines, 4096)):
        print("\n".join(some))
    _warn(found.warnings)
    listed = counted(len(found.documents), "documents")
    say(f"Listed the first {listed}. For more, use -n or --all." if found.has_more else f"Found {listed}.")


@app.command()
@with_options(words.WordsOptions, only=[*_REREADING_OPTIONS, "near_duplicates", "memory"])
def duplicates(
    profile: Profile,
    options: words.WordsOptions,
    limit: Limit = 10,
    each: Each = 5,
    exact: Exact = False,
    everything: Everything = False,
    source: Source = None,
    as_json: AsJson = False,
) -> None:
    """List the largest groups of documents that have the same text, or nearly.

    It uses the signatures of a profile made with --near-duplicates, and otherwise reads the files again.

    \b
    Example:
      tailrace words duplicates profile -n 3
    """
    most, most_each = (None, None) if everything else (limit, each)
    with progress_bar("duplicates") as meter:
        found = words.duplicates(
            profile, most, options, each=most_each, exact=exact, source=source, meter=meter
        )
    for group in found.groups:
        if as_json:
            print(json.dumps(asdict(group)))
        else:
            print(f"{group.count:,} copies: {_text_of(group)}")
            _print_places(group, "  ")
    _warn(found.warnings)
    if not found.groups:
        say(f"No two documents have the same text{'' if exact else ', or nearly'}.")


@app.command()
@with_options(words.WordsOptions, only=_REREADING_OPTIONS)
def shared(
    first: Annotated[str, typer.Argument(metavar="FIRST", help="A profile's folder, such as a test set's.")],
    second: Annotated[str, typer.Argument(metavar="SECOND", help="Another's, such as a training set's.")],
    options: words.WordsOptions,
    limit: Limit = 20,
    each: Each = 5,
    exact: Exact = False,
    everything: Everything = False,
    source: Source = None,
    second_source: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="As --source, for SECOND.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count and list the documents of FIRST that are inside those of SECOND.

    Case, punctuation, spacing and small edits do not matter.

    \b
    Example:
      tailrace words shared test-set training-set --all --json
    """
    most, most_each = (None, None) if everything else (limit, each)
    with progress_bar("shared") as meter:
        found = words.shared(
            first,
            second,
            most,
            options,
            each=most_each,
            exact=exact,
            source=source,
            second_source=second_source,
            meter=meter,
        )
    for text in found.listed:
        if as_json:
            print(json.dumps(asdict(text)))
        else:
            copies = f"{text.first.count:,} and {counted(text.second.count, 'copies')}"
            print(f"{copies}: {_text_of(text.first, text.second)}")
            _print_places(text.first, "  first:  ")
            _print_places(text.second, "  second: ")
    _warn(found.warnings)
    sides = [
        (first, found.first_documents, found.first_share),
        (second, found.second_documents, found.second_share),
    ]
    totals = [
        f"{counted(n, 'documents')} of {name} ({format_figure('share', share)})" for name, n, share in sides
    ]
    # Standard output holds nothing but the objects when they are asked for.
    (say if as_json else print)(
        printable(f"{counted(found.texts, 'texts')} in both: {' and '.join(totals)}.")
    )


def _place(document: words.Document) -> str:
    return f"{one_line(document.file)}, {document.unit} {document.row}"


def _text_of(*groups: words.Copies) -> str:
    excerpts = [document.excerpt for group in groups for document in group.documents]
    return (one_line(excerpts[0]) or "(blank)") if excerpts else f"(fingerprint {groups[0].fingerprint})"


def _print_places(copies: words.Copies, prefix: str) -> None:
    for document in copies.documents:
        print(prefix + _place(document))
    if copies.documents and (more := copies.count - len(copies.documents)):
        print(f"{prefix}and {more:,} more")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"warning: {one_line(warning)}")
