"""Spans to a store, beside only reading them and beside plain Python, and comparing two days of them.

The usual size is a million spans. `benchmarks.traces_accuracy` measures how well changes are found.
"""

import hashlib
import sys
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import pandas as pd

import tailrace
from benchmarks import harness
from benchmarks.generators.traces import (
    EXPORTS,
    clickhouse_table,
    make_spans,
    write_csv,
    write_export,
    write_id_manager,
)
from tailrace.sdk.storage.atomic import local_output
from tailrace.traces import TraceStore, compare

USUAL_SPANS = 1_000_000
# Of Jaeger's and Zipkin's files, the peer holds the whole document as Python objects.
USUAL_DOCUMENT_SPANS = 100_000
USUAL_DAY_SPANS = 50_000
# As in TraceVAE's own data, some of the generated graphs are larger than its model takes.
ACCEPT = ["--accept", "lost-rows"]
PEERS = Path(__file__).parent / "peers"


def prepare(folder: Path, scale: float) -> None:
    spans = round(USUAL_SPANS * scale)
    frame = cache(make_spans)
    write_id_manager(folder / "id_manager")
    writers = {
        "train.csv": lambda path: write_csv(path, frame(spans)),
        "next-day.csv": lambda path: write_csv(path, make_spans(spans, seed=1)),
        "clickhouse.csv": lambda path: clickhouse_table(frame(spans)).to_csv(path, index=False),
        "otlp-lines.json": lambda path: write_export(path, frame(spans), "otlp"),
    }
    for kind in EXPORTS:
        few = round(USUAL_DOCUMENT_SPANS * scale)
        writers[f"{kind}-small.json"] = lambda path, kind=kind, few=few: write_export(path, frame(few), kind)
    for name, write in writers.items():
        if not (folder / name).exists():
            with local_output(folder / name) as path:
                write(path)


def _digest(store: Path) -> str:
    """Of every graph, node and span, however they were pickled. The plain peer keeps no errors."""
    with TraceStore(store) as graphs:
        return _digest_frames(
            graphs.graphs()[["trace_id", "parent_id", "depth"]],
            graphs.nodes().drop(columns="errors"),
            graphs.spans().drop(columns="error"),
        )


def _unordered_digest(store: Path) -> str:
    """Leaves out the order of graphs, and of a node's spans, with the mean whose last bits depend on it.

    Where they start at the same time, Zipkin's follow their ids, and the other formats' follow the file.
    """
    with TraceStore(store) as graphs:
        heads = graphs.graphs()[["trace_id", "parent_id", "depth"]]
        nodes = graphs.nodes().drop(columns="avg_latency")
        spans = graphs.spans().merge(nodes, on=["key", "node_id"]).merge(heads, on="key")
    return _digest_frames(spans.sort_values(["trace_id", "span_id"]).drop(columns="key"))


def _digest_frames(*frames: pd.DataFrame) -> str:
    digest = hashlib.sha256()
    for frame in frames:
        for column in frame:
            values = frame[column].fillna(-1) if column == "parent" else frame[column]
            digest.update(values.to_numpy("S32" if column == "trace_id" else None).tobytes())
    return digest.hexdigest()


def _convert(folder: Path, out: Path, name: str) -> list[object]:
    return [*harness.TAILRACE, "traces", "csv-to-db", "-i", folder, "-o", out / name, "-n", name, *ACCEPT]


def _only_read(path: Path) -> list[object]:
    return [sys.executable, PEERS / "traces_read.py", path]


def run_table(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        commands = {
            "tailrace traces csv-to-db": _convert(folder, out, "train"),
            "pyarrow, only reading": _only_read(folder / "train.csv"),
        }
        rows = harness.in_turns(5 if scale <= 1 else 2, commands)
        if scale <= 1:  # It needs over 1 GiB for each million spans.
            plain = [sys.executable, PEERS / "traces_plain.py", folder, out / "plain.db"]
            rows.append(harness.measure("plain Python and pickle", plain))
            harness.check_same(
                "the graphs", _digest(out / "train/processed/train"), _digest(out / "plain.db")
            )
    harness.print_table(f"{round(USUAL_SPANS * scale):,} spans from CSV to a store", rows)


def _beside_reading(folder: Path, out: Path, file: str, title: str, rounds: int) -> Path:
    """Returns the store."""
    name, peer = (
        Path(file).stem,
        "pyarrow, only reading" if file.endswith(".csv") else "Python's json, only parsing",
    )
    commands = {"tailrace traces csv-to-db": _convert(folder, out, name), peer: _only_read(folder / file)}
    rows = harness.in_turns(rounds, commands)
    harness.print_table(f"{title} ({(folder / file).stat().st_size >> 20} MiB)", rows)
    return out / name / "processed" / name


def run_exports(folder: Path, scale: float) -> None:
    many, few = (
        f"About {round(spans * scale):,} spans from" for spans in (USUAL_SPANS, USUAL_DOCUMENT_SPANS)
    )
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out, rounds = Path(temporary), 3 if scale <= 1 else 1
        table = _beside_reading(folder, out, "clickhouse.csv", f"{many} ClickHouse's CSV", rounds)
        lines = _beside_reading(folder, out, "otlp-lines.json", f"{many} OTLP lines", rounds)
        if scale <= 1:
            harness.check_same("the table's and the lines' graphs", _digest(table), _digest(lines))
        stores = [
            _beside_reading(folder, out, f"{kind}-small.json", f"{few} {kind} JSON", rounds)
            for kind in EXPORTS
        ]
        first, *others = map(_unordered_digest, stores)
        harness.check_same("the formats' graphs", others, [first] * len(others))


def run_compare(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        days = [folder / "train.csv", folder / "next-day.csv"]
        datasets = [Path(temporary, day.stem) for day in days]
        command = [*harness.TAILRACE, "traces"]
        first, second = (
            harness.measure(
                "preprocess", [*command, "csv-to-db", "-i", folder, "-o", out, "-n", day.stem, *ACCEPT]
            )
            for day, out in zip(days, datasets, strict=True)
        )
        both = harness.Measurement(
            "converting both days",
            first.seconds + second.seconds,
            max(first.peak_mib, second.peak_mib),
            first.cpu_seconds + second.cpu_seconds,
        )
        commands = {
            "tailrace traces compare, datasets": [*command, "compare", *datasets],
            "tailrace traces compare, CSV files": [*command, "compare", *days],
        }
        rows = harness.in_turns(2 if scale <= 1 else 1, commands)
        stored, raw = compare(*datasets), compare(*days)
        harness.check_same("the comparisons", (stored.drift, stored.after), (raw.drift, raw.after))
    harness.print_table(f"Comparing two days of {round(USUAL_SPANS * scale):,} spans", [*rows, both])


def run_days(folder: Path, scale: float) -> None:
    """Merging 15 published days beside copying them, and a query on 60 beside DuckDB."""
    spans = max(2000, round(USUAL_DAY_SPANS * scale))
    queried, merged = (60, 15) if scale >= 0.1 else (3, 2)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        home, days = (
            Path(temporary),
            [str(day.date()) for day in pd.date_range("2022-05-02", periods=queried)],
        )
        frame, options = make_spans(spans), {"max_nodes": 64, "failed_traces": "keep", "accept": ["orphans"]}
        for number, day in enumerate(days):
            (landing := home / "landing/traces" / day).mkdir(parents=True)
            moved = {"startTime": frame["startTime"] + pd.Timedelta(days=number), "traceIdHigh": number + 1}
            frame.assign(**moved).to_parquet(landing / "spans.parquet")
            tailrace.run("traces", day, options=options, home=home)
        published = [tailrace.path("traces", day, home=home) for day in days]
        merge = [
            "traces",
            "merge",
            "--from",
            days[0],
            "--to",
            days[merged - 1],
            "-o",
            home / "merged",
            "--home",
            home,
        ]
        copy = [
            "sh",
            "-c",
            'mkdir -p "$0"; cp -r "$@" "$0"; sync -f "$0"',
            home / "copy",
            *published[:merged],
        ]
        rows = harness.in_turns(
            2, {"tailrace traces merge": [*harness.TAILRACE, *merge, "--accept", "all"], "Copying": copy}
        )
        harness.print_table(f"Merging {merged} days of {spans:,} spans", rows)

        sql = "SELECT service, count(*) AS spans, sum(error::int) AS errors FROM {} GROUP BY 1 ORDER BY 1"
        ours = sql.format("traces.spans")
        theirs = sql.format(f"read_parquet({[f'{day}/processed/*/all_spans.parquet' for day in published]})")
        harness.check_same(
            "the rows",
            tailrace.query(ours, home=home).values.tolist(),
            list(map(list, duckdb.sql(theirs).fetchall())),
        )
        commands = {
            "tailrace query": [*harness.TAILRACE, "query", ours, "--home", home],
            "DuckDB": [
                sys.executable,
                "-c",
                "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())",
                theirs,
            ],
        }
        harness.print_table(f"A query on {queried} days of {spans:,} spans", harness.in_turns(3, commands))


def run(folder: Path, scale: float) -> None:
    run_table(folder, scale)
    run_exports(folder, scale)
    run_compare(folder, scale)
    run_days(folder, scale)


if __name__ == "__main__":
    harness.main("traces", prepare, run)
