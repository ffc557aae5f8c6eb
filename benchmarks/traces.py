"""Spans to a store, beside only reading them and beside plain Python, and comparing two days of them.

The usual size is a million spans. `benchmarks.traces_accuracy` measures how well changes are found, and
`benchmarks.scaling` how well threads and shards are used.
"""

import hashlib
import shutil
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
    write_protobuf,
)
from tailrace.sdk.storage.atomic import local_output
from tailrace.traces import TraceStore, compare

USUAL_SPANS = 1_000_000
# Of Jaeger's and Zipkin's files, the peer holds the whole document as Python objects.
USUAL_DOCUMENT_SPANS = 100_000
USUAL_DAY_SPANS = 50_000
FIRST_DAY, SECOND_DAY = "2022-05-02", "2022-05-03"
# As in TraceVAE's own data, some of the generated graphs are larger than its model takes.
ACCEPT = ["--accept", "lost-rows"]
READERS = {".csv": "pyarrow, only reading", ".pb": "protobuf, only parsing"}
PEERS = Path(__file__).parent / "peers"


def prepare(folder: Path, scale: float) -> None:
    spans = round(USUAL_SPANS * scale)
    frame = cache(make_spans)
    write_id_manager(folder / "id_manager")
    writers = {
        "train.csv": lambda path: write_csv(path, frame(spans)),
        "second-day.csv": lambda path: write_csv(path, _moved(make_spans(spans, seed=1), 1)),
        "clickhouse.csv": lambda path: clickhouse_table(frame(spans)).to_csv(path, index=False),
        "otlp-lines.json": lambda path: write_export(path, frame(spans), "otlp"),
        "otlp-frames.pb": lambda path: write_protobuf(path, frame(spans)),
        "zipkin.json.gz": lambda path: write_export(path, frame(spans), "zipkin", gzipped=True),
    }
    for kind in EXPORTS:
        few = round(USUAL_DOCUMENT_SPANS * scale)
        writers[f"{kind}-small.json"] = lambda path, kind=kind, few=few: write_export(path, frame(few), kind)
    for name, write in writers.items():
        if not (folder / name).exists():
            with local_output(folder / name) as path:
                write(path)
    day_spans = max(2000, round(USUAL_DAY_SPANS * scale))
    for number, day in enumerate(_merged_days(scale)):
        if not (file := folder / "days" / day / "spans.parquet").exists():
            with local_output(file) as path:
                _moved(frame(day_spans), number).to_parquet(path)


def _merged_days(scale: float) -> list[str]:
    return [str(day.date()) for day in pd.date_range(FIRST_DAY, periods=15 if scale >= 0.1 else 2)]


def _moved(frame: pd.DataFrame, days: int) -> pd.DataFrame:
    """As other traces, some days later."""
    return frame.assign(
        startTime=frame["startTime"] + pd.Timedelta(days=days), traceIdHigh=frame["traceIdHigh"] ^ days
    )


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


def _spans_digest(store: Path) -> str:
    """Of every span and what became of it, in any order. It is much quicker than reading the graphs."""
    columns = "trace_id, span_id, parent_id, service, operation, start, latency, error, set_aside"
    return str(duckdb.sql(f"SELECT sum(hash({columns})) FROM '{store}/all_spans.parquet'").fetchall())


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
        rows = harness.in_turns(3 if scale <= 1 else 2, commands)
        if scale <= 1:  # It needs over 1 GiB for each million spans.
            plain = [sys.executable, PEERS / "traces_plain.py", folder, out / "plain.db"]
            rows.append(harness.measure("plain Python and pickle", plain))
            harness.check_same(
                "the graphs", _digest(out / "train/processed/train"), _digest(out / "plain.db")
            )
    harness.print_table(f"{round(USUAL_SPANS * scale):,} spans from CSV to a store", rows)


def _beside_reading(folder: Path, out: Path, file: str, title: str) -> Path:
    """Returns the store."""
    name = file.partition(".")[0]
    peer = READERS.get(Path(file).suffix, "Python's json, only parsing")
    ours, store = _convert(folder, out, name), name
    if file.endswith(".pb"):  # Which `csv-to-db` does not look for.
        unsplit = ["--val-share", 0, "--test-share", 0, "--id-manager", folder / "id_manager", *ACCEPT]
        ours = [*harness.TAILRACE, "traces", "preprocess", "-i", folder / file, "-o", out / name, *unsplit]
        store = "train"
    commands = {"Tailrace": ours, peer: _only_read(folder / file)}
    rows = harness.in_turns(2 if file.endswith((".csv", ".pb")) else 1, commands)
    harness.print_table(f"{title} ({(folder / file).stat().st_size >> 20} MiB)", rows)
    return out / name / "processed" / store


def run_exports(folder: Path, scale: float) -> None:
    many, few = (
        f"About {round(spans * scale):,} spans from" for spans in (USUAL_SPANS, USUAL_DOCUMENT_SPANS)
    )
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        out = Path(temporary)
        table = _beside_reading(folder, out, "clickhouse.csv", f"{many} ClickHouse's CSV")
        lines = _beside_reading(folder, out, "otlp-lines.json", f"{many} OTLP lines")
        frames = _beside_reading(folder, out, "otlp-frames.pb", f"{many} OTLP protobuf")
        zipkin = _beside_reading(folder, out, "zipkin.json.gz", f"{many} gzipped Zipkin JSON")
        if scale <= 1:
            first, *others = map(_spans_digest, (table, lines, frames, zipkin))
            harness.check_same("the formats' spans", others, [first] * len(others))
        stores = [
            _beside_reading(folder, out, f"{kind}-small.json", f"{few} {kind} JSON") for kind in EXPORTS
        ]
        first, *others = map(_unordered_digest, stores)
        harness.check_same("the formats' graphs", others, [first] * len(others))


def run_compare(folder: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        days = [folder / "train.csv", folder / "second-day.csv"]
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


def run_merge(folder: Path, scale: float) -> None:
    days = _merged_days(scale)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        home, options = Path(temporary), {"max_nodes": 64, "failed_traces": "keep", "accept": ["orphans"]}
        shutil.copytree(folder / "days", home / "landing/traces")
        for day in days:
            tailrace.run("traces", day, options=options, home=home)
        published = [tailrace.path("traces", day, home=home) for day in days]
        merge = [
            "traces",
            "merge",
            "--from",
            days[0],
            "--to",
            days[-1],
            "-o",
            home / "merged",
            "--home",
            home,
        ]
        copy = ["sh", "-c", 'mkdir -p "$0"; cp -r "$@" "$0"; sync -f "$0"', home / "copy", *published]
        commands = {"tailrace traces merge": [*harness.TAILRACE, *merge, "--accept", "all"], "Copying": copy}
        rows = harness.in_turns(2, commands)
        spans = _stored_spans(*published)
        harness.check_same("the stored spans", _stored_spans(home / "merged"), spans)
    harness.print_table(f"Merging {len(days)} days with {spans:,} spans", rows)


def _stored_spans(*datasets: Path) -> int:
    files = [f"{dataset}/processed/*/all_spans.parquet" for dataset in datasets]
    return duckdb.sql(f"SELECT count(store) FROM read_parquet({files})").fetchall()[0][0]


def run_second_day(folder: Path, scale: float) -> None:
    """A run in a workspace, which also hashes, publishes, reports and compares with the day before."""
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        home, second = Path(temporary), folder / "second-day.csv"
        for day, file in ((FIRST_DAY, folder / "train.csv"), (SECOND_DAY, second)):
            (landing := home / "landing/traces" / day).mkdir(parents=True)
            (landing / "spans.csv").hardlink_to(file)
        options = {"accept": ["all"]}
        tailrace.run("traces", FIRST_DAY, options=options, home=home)
        run = [*harness.TAILRACE, "run", "traces", "--partition", SECOND_DAY, "--home", home]
        direct = [*harness.TAILRACE, "traces", "preprocess", "-i", second, "-o", home / "direct"]
        rows = [
            harness.measure("tailrace traces preprocess", [*direct, "--accept", "all"]),
            harness.measure("tailrace run, on a second day", [*run, "--set", "accept=all"]),
        ]
        ours, theirs = tailrace.path("traces", SECOND_DAY, home=home), home / "direct"
        harness.check_same("the spans", *(_spans_digest(root / "processed/train") for root in (ours, theirs)))
    harness.print_table(f"A day of {round(USUAL_SPANS * scale):,} spans, directly and in a workspace", rows)


def run(folder: Path, scale: float) -> None:
    for step in (run_table, run_exports, run_compare, run_merge, run_second_day):
        step(folder, scale)


if __name__ == "__main__":
    harness.main("traces", prepare, run)
