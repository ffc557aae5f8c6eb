import csv
import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import cramjam

from tailrace.traces import TraceGraph, TraceOptions, TraceStore, preprocess

STORES = ["train", "val", "test", "test-drop", "test-latency"]
ACCEPTING = TraceOptions(accept=["all"])


def span(trace, span_id, parent, name, start=0, duration=1.0, label=0, **changes):
    """A row of a test file. `name` is SERVICE/OPERATION, and `start` is in seconds."""
    service, operation = name.split("/", 1)
    row = {
        "traceIdHigh": 0,
        "traceIdLow": trace,
        "parentSpanId": parent,
        "spanId": span_id,
        "startTime": f"2026-01-01 {start // 3600:02}:{start // 60 % 60:02}:{start % 60:02}",
        "duration": duration,
        "nanosecond": 0,
        "DBhash": 0,
        "operationName": operation,
        "serviceName": service,
        "graphLatencyLabel": int(label == 2),
        "graphStructureLabel": int(label == 1),
    }
    return row | changes


def call(trace, callee="db/get", duration=1.0, **both):
    """The smallest trace that is stored."""
    return [span(trace, 1, 0, "web/home", **both), span(trace, 2, 1, callee, duration=duration, **both)]


def write_csv(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_maps(folder, services, operations):
    (folder / "id_manager").mkdir(parents=True, exist_ok=True)
    for kind, ids in (("service", services), ("operation", operations)):
        lines = [f"{json.dumps(name, ensure_ascii=False)}: {id_}\n" for name, id_ in {"": 0, **ids}.items()]
        (folder / "id_manager" / f"{kind}_id.yml").write_text("".join(lines), encoding="utf-8")


def convert(source, output, **options):
    """Preprocess an unsplit export. By default, all of it goes to train, and doubts are accepted."""
    plain = {"val_share": 0, "test_share": 0, "failed_traces": "keep", "accept": ["all"]}
    return preprocess(source, output, TraceOptions(**plain | options))


def graphs(root, store="train"):
    with TraceStore(Path(root) / "processed" / store) as stored:
        return [graph.as_dict() for graph in stored]


def canonical(plain_graph):
    """A graph made of the stand-in classes, as `dump` would print it."""
    return TraceGraph(*(getattr(plain_graph, slot) for slot in TraceGraph.__slots__)).as_dict()


def trace_numbers(root, store="train"):
    return [graph["trace_id"][1] for graph in graphs(root, store)]


def by_name(root, store="train"):
    """Each graph as nested (name, span ids, children), which no numbering of the names can change."""
    with TraceStore(Path(root) / "processed" / store) as stored:

        def tree(node):
            return (
                "/".join(stored.name(node)),
                [s.span_id for s in node.spans],
                sorted(map(tree, node.children)),
            )

        return [tree(graph.root) for graph in stored]


def contents(root):
    files = (path for path in sorted(Path(root).rglob("*")) if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def store_of(folder, *values):
    with closing(sqlite3.connect(folder / "_bytes.db")) as database, database:
        database.execute('CREATE TABLE "data" ("key" INT PRIMARY KEY, "value" BLOB)')
        database.executemany("INSERT INTO data VALUES (?, ?)", enumerate(values))
    return folder


def packed(data):
    return bytes(cramjam.snappy.compress_raw(data))


SERVICES = {"a": 3, "b": 1, "007": 2, "NA": 9, "a/b": 4}
OPERATIONS = {"a/x": 5, "a/y": 1, "b/x": 70000, "b/": 2, "007/1.0": 4, "NA/null": 3, "a/b/c": 8, "ghost/x": 6}
_NAMES = [*(tuple(key.split("/", 1)) for key in OPERATIONS), ("a/b", "c"), ("a", "unknown")]


def messy_rows(seed, traces=60):
    """Interleaved traces with duplicates, cycles, orphans, ties, id 0, unknown names and mixed labels."""
    rng, rows = random.Random(seed), []
    for _ in range(traces):
        high, low = (
            rng.choice([0, -1, 2**63 - 1]),
            rng.choice([rng.randrange(40), rng.randrange(-(2**63), 0)]),
        )
        size, label = rng.choice([1, 2, 4, 8, 20, 90]), rng.choice([0, 0, 1, 2])
        names, fan = rng.sample(_NAMES, rng.choice([1, 3, len(_NAMES)])), rng.choice([1, 3, size])
        for number in range(1, size + 1):
            service, operation = rng.choice(names)
            is_odd = rng.random() < 0.1
            rows.append(
                span(
                    low,
                    rng.randint(-1, size) if rng.random() < 0.05 else number,
                    rng.randint(-1, size + 1) if is_odd else min(number - 1, rng.randint(1, fan)),
                    "/",
                    start=rng.randrange(3),
                    duration=rng.choice([rng.randrange(9), rng.random() * 10 ** rng.randint(-3, 9)]),
                    label=rng.randrange(3) if rng.random() < 0.03 else label,
                    traceIdHigh=high,
                    nanosecond=rng.choice(
                        [0, 0, 500, 1500, 2501, -500, -1500, rng.randint(-(10**9), 3 * 10**9)]
                    ),
                    DBhash=rng.choice([0] * 30 + [-7]),
                    serviceName=service,
                    operationName=operation,
                )
            )
    rng.shuffle(rows)
    return rows


MIDNIGHT = 1_767_225_600 * 10**6  # 2026-01-01, in microseconds.


def small_spans(traces=4):
    """Traces of three plain spans each, with times in microseconds. In the first, the last span fails."""
    calls = [("web", "GET /list", 0, 9000), ("stock", "Count", 1000, 4000), ("store", "SELECT", 2000, 1500)]
    return [
        {
            "trace": f"{0xF00D + trace:016x}{0xABC + trace:016x}",
            "id": f"{0xA0 + number:016x}",
            "parent": f"{0x9F + number:016x}" if number else "",
            "service": service,
            "operation": operation,
            "start": MIDNIGHT + trace * 10**6 + offset,
            "duration": duration,
            "status": 500 if (trace, number) == (0, 2) else 200,
        }
        for trace in range(traces)
        for number, (service, operation, offset, duration) in enumerate(calls)
    ]


def timings(root):
    """Each graph's spans as name, start, milliseconds and whether it failed. No ids are among these."""
    with TraceStore(Path(root) / "processed/train") as store:
        return [
            [
                (
                    "/".join(store.name(node)),
                    s.start_time,
                    s.latency,
                    (node.node_id, s.span_id) in store.failed_spans(key),
                )
                for node, _ in graph.walk()
                for s in node.spans
            ]
            for key, graph in enumerate(store)
        ]


def small_timings(*, errors=True):
    """What `timings` must give for `small_spans`."""
    rows = [
        (
            f"{span['service']}/{span['operation']}",
            datetime(1970, 1, 1) + timedelta(microseconds=span["start"]),
            span["duration"] / 1000,
            errors and span["status"] == 500,
        )
        for span in small_spans()
    ]
    return [rows[at : at + 3] for at in range(0, len(rows), 3)]


def as_format_1(root):
    """Take from a dataset all that format 2 added."""
    for file in Path(root).glob("processed/*/_bytes.db"):
        file.with_name("all_spans.parquet").unlink()
        with closing(sqlite3.connect(file)) as database:
            drops = (
                f"ALTER TABLE {table} DROP COLUMN errors;" for table in ("graphs", "operations", "edges")
            )
            database.executescript(f"DROP TABLE errors; {''.join(drops)} PRAGMA user_version = 1;")


def zipkin_span(trace, number, parent, name, at, ms, *, error=False, **more):
    """`name` is SERVICE/OPERATION, and `at` is in seconds after MIDNIGHT."""
    service, operation = name.split("/", 1)
    ids = {
        "traceId": f"{trace:032x}",
        "id": f"{number:016x}",
        "parentId": f"{parent:016x}" if parent else None,
    }
    times = {"timestamp": MIDNIGHT + round(at * 10**6), "duration": None if ms is None else round(ms * 1000)}
    rest = {
        "name": operation,
        "localEndpoint": {"serviceName": service},
        "tags": {"error": ""} if error else {},
    }
    return ids | times | rest | more


def request(trace, at, ms=10, callee="back/get", *, error=False):
    return [
        zipkin_span(trace, 1, 0, "front/home", at, (ms or 0) + 2, error=error),
        zipkin_span(trace, 2, 1, callee, at + 0.001, ms, error=error),
    ]


def write_zipkin(path, traces):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(list(traces)))
    return path
