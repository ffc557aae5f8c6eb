"""`tailrace traces`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from tailrace import traces
from tailrace.sdk import InputError, Summary, UsageError
from tailrace.sdk.cli import (
    Home,
    ReportFile,
    command_group,
    conclude,
    print_rows,
    progress_bar,
    say,
    with_options,
)
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import printable, shown
from tailrace.sdk.resources import keep_freed_memory
from tailrace.sdk.storage.locations import Location, list_folders, locate
from tailrace.sdk.summary import format_value
from tailrace.traces.layout import ALL_SPANS
from tailrace.traces.pipeline import PIPELINE

app = command_group(
    "Turn spans into stores of trace graphs, and find what changed.\n\n\b\nExample:\n"
    "  tailrace traces preprocess -i exports/ -o dataset"
)

Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The dataset root to write.")]
Stores = Annotated[
    str, typer.Argument(metavar="DIR", help="A store, or a dataset root for all of its stores.")
]
Feed = Annotated[str, typer.Option("--feed", metavar="NAME", help="The feed whose published days are meant.")]
IdManager = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The id maps of a store of TraceVAE's. Default: its dataset's."),
]


@app.callback()
def _group() -> None:
    keep_freed_memory()


def _conclude(output: str, summary: Summary, report: str | None) -> None:
    for store, sizes in summary.details["stores"].items():
        print(printable(f"{locate(output) / 'processed' / store}\t{sizes['graphs']} graphs"))
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(traces.TraceOptions)
def preprocess(
    inputs: Annotated[
        list[str],
        typer.Option("--input", "-i", metavar="PATH", help="A folder, file or glob. May be repeated."),
    ],
    output: Output,
    options: traces.TraceOptions,
    report: ReportFile = None,
) -> None:
    """Write a complete dataset: id_manager/ and the five stores under processed/.

    The input is train.csv, val.csv and test.csv, or else any export, which is then split. Span tables
    (CSV, parquet) and Jaeger, Zipkin v2 and OTLP JSON are told by their content.

    \b
    Example:
      tailrace traces preprocess -i sample_dataset -o dataset
      tailrace traces preprocess -i 'exports/*.json.gz' -o dataset --labels incidents.csv
    """
    with progress_bar() as meter:
        summary = traces.preprocess(inputs, output, options, meter=meter, for_report=bool(report))
    _conclude(output, summary, report)


@app.command("csv-to-db")
@with_options(traces.TraceOptions, without=["split_by", "val_share", "test_share", "seed"])
def csv_to_db(
    folder: Annotated[
        str, typer.Option("--input", "-i", metavar="DIR", help="Holds NAME.csv and id_manager/.")
    ],
    output: Output,
    name: Annotated[str, typer.Option("--name", "-n", metavar="NAME", help="The file's name without .csv.")],
    options: traces.TraceOptions,
    test: Annotated[
        bool | None,
        typer.Option(
            "--test/--no-test",
            help="Write test, test-drop and test-latency by the rows' labels. Default: only if NAME is test.",
        ),
    ] = None,
    report: ReportFile = None,
) -> None:
    """Write one file of spans as the store processed/NAME, and keep the other stores.

    \b
    Example:
      tailrace traces csv-to-db -i sample_dataset -o dataset -n train
    """
    with progress_bar() as meter:
        summary = traces.csv_to_db(
            folder, output, name, options, test=test, meter=meter, for_report=bool(report)
        )
    _conclude(output, summary, report)


@app.command()
@with_options(traces.TraceOptions, without=["encoding", "column_map"])
def merge(
    output: Output,
    options: traces.TraceOptions,
    datasets: Annotated[
        list[str] | None, typer.Argument(metavar="[DIR]...", help="Dataset roots, in place of days.")
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="The first published day.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last one, included.")] = None,
    score: Annotated[
        str | None,
        typer.Option(
            metavar="DAY|DIR", help="Fill the test stores with all of this one's graphs, and with no others."
        ),
    ] = None,
    feed: Feed = "traces",
    home: Home = None,
    report: ReportFile = None,
) -> None:
    """Join a workspace's days, or any dataset roots, into one training set, which is split anew.

    An option that is not given is the one that the datasets were made with.

    \b
    Example:
      tailrace traces merge --from 2026-01-01 --to 2026-01-31 --score 2026-02-01 -o january
      tailrace traces merge monday tuesday -o both
    """
    from tailrace.traces.datasets.days import day_or_path

    if bool(datasets) == bool(first or last) or bool(first) != bool(last):
        raise UsageError("give either dataset folders, or both --from and --to.")
    with progress_bar() as meter:
        if first and last:
            summary = traces.merge_days(
                first,
                last,
                output,
                options,
                score=score,
                feed=feed,
                home=home,
                meter=meter,
                for_report=bool(report),
            )
        else:
            scored = None if score is None else day_or_path(home, feed, score)
            summary = traces.merge(
                datasets or [], output, options, score=scored, meter=meter, for_report=bool(report)
            )
    _conclude(output, summary, report)


_READING_OPTIONS = [
    "column_map",
    "join_short_ids",
    "operation_names",
    "encoding",
    "accept",
    "threads",
    "memory",
]
_PERIOD_HELP = "A store, a dataset root, a published day such as 2026-01-31, or exports."


@app.command()
@with_options(traces.TraceOptions, only=_READING_OPTIONS)
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help=_PERIOD_HELP)],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same, for the period in question.")],
    options: traces.TraceOptions,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="Use AFTER's traces from then on, such as 2026-01-31T14:00. UTC unless it has a zone.",
        ),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Use those that start before then.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Services to print. --json gives all.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object.")] = False,
    feed: Feed = "traces",
    home: Home = None,
) -> None:
    """Say what changed and when, and rank the services by how likely each is the cause.

    \b
    Example:
      tailrace traces compare 2026-01-30 2026-01-31
      tailrace traces compare 'before/*.json.gz' 'after/*.json.gz' --json
    """
    from tailrace.traces.datasets.days import day_or_path

    with progress_bar() as meter:
        found = traces.compare(
            day_or_path(home, feed, before),
            day_or_path(home, feed, after),
            options,
            start=start,
            end=end,
            meter=meter,
        )
    for warning in found.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(found.as_dict()))
        return
    print(
        _one_line(
            f"{found.before['traces']:,} traces before, {found.after['traces']:,} after: {found.headline()}"
        )
    )
    shown_changes = [change for change in found.services[:top] if change.score >= 0.005]
    if shown_changes and not found.changed:
        print("These differences are small, or may be chance:")
    for rank, change in enumerate(shown_changes, 1):
        print(f"\n{rank}. {_one_line(change.service)} (score {change.score:.2f})")
        print("\n".join(f"   - {_one_line(reason)}" for reason in change.reasons))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


@app.command()
@with_options(traces.TraceOptions, only=[*_READING_OPTIONS, "labels", "failed_traces"])
def score(
    normal: Annotated[str, typer.Argument(metavar="NORMAL", help=_PERIOD_HELP)],
    day: Annotated[str, typer.Argument(metavar="DAY", help="The same, for the traces to score.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="For scores.parquet and worst.json.")
    ],
    options: traces.TraceOptions,
    feed: Feed = "traces",
    home: Home = None,
) -> None:
    """Score each trace's structure and latency against normal traces, and print the worst.

    \b
    Example:
      tailrace traces score 2026-01-30 2026-01-31 -o scores
    """
    from tailrace.traces.datasets.days import day_or_path

    with progress_bar() as meter:
        periods = day_or_path(home, feed, normal), day_or_path(home, feed, day)
        summary = traces.score(*periods, output, options, meter=meter)
    if worst := summary.details["worst"]:
        rows = [
            [
                row["trace_id"],
                f"{row['structure_score']:.1f}",
                f"{row['latency_score']:.1f}",
                row["service"],
                f"{row['operation']} ({row['reason']})",
            ]
            for row in worst
        ]
        print_rows(["trace", "structure", "latency", "service to blame", "operation"], rows)
    for warning in summary.warnings:
        say(f"warning: {warning}")
    figures = summary.figures
    say(
        f"{figures['unusual']:,} of {figures['traces']:,} traces are unusual: "
        f"{figures['unusual_structure']:,} in structure, and {figures['unusual_latency']:,} in latency"
    )


@app.command()
def dump(store: Annotated[str, typer.Argument(metavar="STORE_DIR", help="Ours or TraceVAE's.")]) -> None:
    """Print a store's graphs as JSON Lines, in key order.

    \b
    Example:
      tailrace traces dump dataset/processed/train
    """
    encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
    with traces.TraceStore(store) as graphs:
        for graph in graphs:
            print(encode(graph.as_dict()))


def _stores(path: str | Location) -> list[Location]:
    from tailrace.traces.datasets.days import dataset_root

    processed = dataset_root(locate(path)) / "processed"
    names = sorted(list_folders(processed), key=lambda name: (name not in ("train", "val"), name))
    return [processed / name for name in names if not name.startswith(".")] or [locate(path)]


@app.command()
def show(
    path: Stores,
    trace_id: Annotated[
        str | None,
        typer.Argument(metavar="[TRACE_ID]", help="As in the input, or HIGH,LOW as in a span table."),
    ] = None,
    key: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="With no trace id, the graph to show (in train, of a root)."),
    ] = 0,
    id_manager: IdManager = None,
    feed: Feed = "traces",
    home: Home = None,
) -> None:
    """Print one trace as a tree, with each call's start and latency.

    \b
    Example:
      tailrace traces show dataset 4bf92f3577b34da6a3ce929d0e0e4736
      tailrace traces show 2026-01-31 4bf92f3577b34da6a3ce929d0e0e4736
      tailrace traces show dataset/processed/test-latency --key 3
    """
    from tailrace.traces.datasets.days import day_or_path
    from tailrace.traces.store.tree_text import set_aside_lines, tree_lines

    trees, folders = [], _stores(day_or_path(home, feed, path))
    for folder in folders:
        with traces.TraceStore(folder, id_manager) as store:
            keys = store.find(_trace_id(trace_id)) if trace_id else [key] * (key < len(store))
            trees += ["\n".join(tree_lines(store, found, folder.name)) for found in keys]
            if len(store) and not trace_id:
                break
    if trace_id and not trees:
        files = (file for folder in folders if (file := folder / ALL_SPANS).is_file())
        trees = [text for file in files if (text := "\n".join(set_aside_lines(file, _trace_id(trace_id))))]
    if not trees:
        raise InputError(
            path, f"no graph has {f'the trace id {shown(trace_id)}' if trace_id else f'key {key}'}."
        )
    print(printable("\n\n".join(trees)))


def _trace_id(text: str) -> str | tuple[int, int]:
    try:
        high, low = map(int, text.split(","))
    except ValueError:
        return text
    return high, low


@app.command()
def stats(
    path: Stores,
    top: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="Rows in each table.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="One object for each store and line.")] = False,
    id_manager: IdManager = None,
) -> None:
    """Print the commonest structures and the slowest operations. Latencies are in milliseconds.

    \b
    Example:
      tailrace traces stats dataset/processed/train --top 5
    """
    for number, folder in enumerate(_stores(path)):
        with traces.TraceStore(folder, id_manager) as store:
            found = store.stats(top)
        if as_json:
            print(json.dumps({"store": folder.name, **found}))
            continue
        sizes = ", ".join(f"{found[name]:,} {name}" for name in ("graphs", "nodes", "spans"))
        print("\n" * bool(number) + printable(f"{folder.name}: {sizes}"))
        if found["graphs"]:
            _print_stats(found)


def _print_stats(found: Json) -> None:
    print("\nCommonest structures")
    rows = [
        [
            row["graphs"],
            row["root"],
            row["depth"],
            len(row["operations"]),
            row["mean_latency"],
            row["first_key"],
        ]
        for row in found["structures"]
    ]
    columns = ["graphs", "root", "depth", "operations", "mean", "first key"]
    print_rows(columns, [list(map(format_value, row)) for row in rows])
    print("\nSlowest operations")
    figures = ["mean", "p50", "p99", "max"]
    rows = [
        [
            row["service"],
            row["operation"],
            row["spans"],
            *(row[f"{name}_latency"] for name in figures),
            row.get("errors"),
        ]
        for row in found["operations"]
    ]
    print_rows(
        ["service", "operation", "spans", *figures, "errors"], [list(map(format_value, row)) for row in rows]
    )
