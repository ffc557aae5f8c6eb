"""Made-up spans: many for the benchmark, and a small web shop's for the samples, in every input format.

The benchmark's traces are drawn from 200 call-tree templates with Zipf-like popularity. Templates repeat
sibling calls, traces skip some calls, 2 % of calls are database rows, and 0.2 % of spans are lost, which
leaves orphans.
"""

import gzip
import json
import random
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd

SERVICES, OPS_PER_SERVICE, TEMPLATES = 300, 5, 200
OPERATIONS = SERVICES * OPS_PER_SERVICE


def template(rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return one call tree as (parent position, operation id), parents first."""
    tree, depth = [(-1, int(rng.integers(1, OPERATIONS + 1)))], [0]
    for _ in range(int(np.clip(rng.lognormal(2.8, 0.5), 1, 45))):
        parent = int(rng.choice([i for i, d in enumerate(depth) if d < 5]))
        copies = int(rng.integers(2, 8)) if rng.random() < 0.2 else 1
        tree += [(parent, int(rng.integers(1, OPERATIONS + 1)))] * copies
        depth += [depth[parent] + 1] * copies
    return tree


def expand(tree: list[tuple[int, int]], count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the spans of `count` traces that follow one template."""
    parent, op = np.array(tree).T
    shape = (count, len(tree))
    span = rng.integers(-(2**31), 2**31, shape) | 1
    called = rng.random(shape) > 0.05
    called[:, 0] = True
    duration = np.ceil(rng.lognormal(1 + op % 7 / 3, 0.6, shape)).astype(np.int64)
    start = rng.integers(0, 20, shape)
    start[:, 0] = 1_651_449_600_000 + rng.integers(0, 86_400_000, count)
    for i in range(1, len(tree)):
        called[:, i] &= called[:, parent[i]]
        start[:, i] += start[:, parent[i]]
    for i in range(len(tree) - 1, 0, -1):
        duration[:, parent[i]] += duration[:, i] * called[:, i]
    leaf = ~np.isin(np.arange(len(tree)), parent)
    label = rng.choice(3, (count, 1), p=[0.9, 0.05, 0.05])
    columns = {
        "traceIdHigh": rng.integers(0, 2**63, (count, 1)),
        "traceIdLow": rng.integers(0, 2**63, (count, 1)),
        "parentSpanId": np.where(parent < 0, 0, span[:, parent]),
        "spanId": span,
        "startTime": start,
        "duration": duration,
        "nanosecond": start % 1000 * 1_000_000,
        "DBhash": np.where(leaf & (rng.random(shape) < 0.03), op * 7919, 0),
        "status": np.where(rng.random(shape) < 0.01, 500, 0),
        "operationName": op,
        "serviceName": (op - 1) // OPS_PER_SERVICE + 1,
        "nodeLatencyLabel": ((label == 2) & (parent < 0)).astype(np.int64),
        "graphLatencyLabel": (label == 2).astype(np.int64),
        "graphStructureLabel": (label == 1).astype(np.int64),
        "traceStart": start[:, :1],
    }
    keep = called & (rng.random(shape) > 0.002)
    return pd.DataFrame({k: np.broadcast_to(v, shape)[keep] for k, v in columns.items()})


def make_spans(spans: int, seed: int = 0, labels: bool = False, shuffle: bool = False) -> pd.DataFrame:
    """Return exactly `spans` rows, grouped by trace unless shuffled."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng(seed)
    trees = [template(shapes) for _ in range(TEMPLATES)]
    weight = 1 / np.arange(5, TEMPLATES + 5)
    counts = np.ceil(weight * 1.4 * spans / (weight @ [len(t) for t in trees])).astype(int)
    frame = pd.concat([expand(t, n, rng) for t, n in zip(trees, counts, strict=True)])
    frame = frame.sort_values(["traceStart", "traceIdLow"], kind="stable").head(spans)
    frame["startTime"] = pd.to_datetime(frame["startTime"] // 1000, unit="s")
    frame = frame.iloc[:, : 14 if labels else 11]
    return frame.iloc[rng.permutation(len(frame))] if shuffle else frame


def write_id_manager(folder: Path) -> None:
    """Write the id maps and a placeholder latency range for every operation."""
    folder.mkdir(parents=True, exist_ok=True)
    ops = range(1, OPERATIONS + 1)
    files = {
        "service_id.yml": ["'': 0", *(f"'{s}': {s}" for s in range(1, SERVICES + 1))],
        "operation_id.yml": ["'': 0", *(f"{(o - 1) // OPS_PER_SERVICE + 1}/{o}: {o}" for o in ops)],
        "latency_range.yml": [f"{o}:\n  mean: 1.0\n  p99: 3.0\n  std: 1.0" for o in ops],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    frame.to_csv(path, index=False, date_format="%Y-%m-%d %H:%M:%S")


def _plain_spans(frame: pd.DataFrame) -> Iterator[dict]:
    """With hexadecimal ids, and times in microseconds. An export has no database rows."""
    frame = frame[frame["DBhash"] == 0]
    starts = frame["startTime"].to_numpy("M8[us]").astype(np.int64) + frame["nanosecond"] // 1000
    for row, start in zip(frame.itertuples(), starts.tolist(), strict=True):
        yield {
            "trace": f"{row.traceIdHigh % 2**64:016x}{row.traceIdLow % 2**64:016x}",
            "id": f"{row.spanId % 2**64:016x}",
            "parent": f"{row.parentSpanId % 2**64:016x}" if row.parentSpanId else "",
            "start": start,
            "duration": round(row.duration * 1000),
            "service": str(row.serviceName),
            "operation": str(row.operationName),
            "status": row.status or 200,
        }


def clickhouse_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The spans in the columns of ClickHouse's `otel_traces`."""
    spans = pd.DataFrame(_plain_spans(frame))
    return pd.DataFrame(
        {
            "Timestamp": pd.to_datetime(spans["start"], unit="us").dt.strftime("%Y-%m-%d %H:%M:%S.%f000"),
            "TraceId": spans["trace"],
            "SpanId": spans["id"],
            "ParentSpanId": spans["parent"],
            "SpanName": spans["operation"],
            "ServiceName": spans["service"],
            "Duration": spans["duration"] * 1000,
            "StatusCode": np.where(spans["status"] >= 500, "Error", "Unset"),
        }
    )


def _jaeger_trace(spans: list[dict]) -> dict:
    processes = {name: f"p{n}" for n, name in enumerate(dict.fromkeys(s["service"] for s in spans), 1)}
    listed = [
        {
            "traceID": span["trace"],
            "spanID": span["id"],
            "operationName": span["operation"],
            "references": [{"refType": "CHILD_OF", "traceID": span["trace"], "spanID": span["parent"]}]
            * bool(span["parent"]),
            "startTime": span["start"],
            "duration": span["duration"],
            "tags": [{"key": "http.status_code", "type": "int64", "value": span["status"]}]
            + [{"key": "error", "type": "bool", "value": True}] * (span["status"] >= 500),
            "processID": processes[span["service"]],
        }
        for span in spans
    ]
    named = {key: {"serviceName": name, "tags": []} for name, key in processes.items()}
    return {"traceID": spans[0]["trace"], "spans": listed, "processes": named}


def _zipkin_trace(spans: list[dict]) -> list[dict]:
    return [
        {
            "traceId": span["trace"],
            **({"parentId": span["parent"]} if span["parent"] else {}),
            "id": span["id"],
            "name": span["operation"],
            "timestamp": span["start"],
            "duration": span["duration"],
            "localEndpoint": {"serviceName": span["service"]},
            "tags": {"http.status_code": str(span["status"])}
            | ({"error": ""} if span["status"] >= 500 else {}),
        }
        for span in spans
    ]


def _otlp_request(spans: list[dict]) -> dict:
    by_service: dict[str, list[dict]] = {}
    for span in spans:
        by_service.setdefault(span["service"], []).append(
            {
                "traceId": span["trace"],
                "spanId": span["id"],
                "parentSpanId": span["parent"],
                "name": span["operation"],
                "startTimeUnixNano": str(span["start"] * 1000),
                "endTimeUnixNano": str((span["start"] + span["duration"]) * 1000),
                "attributes": [{"key": "http.status_code", "value": {"intValue": str(span["status"])}}],
                **({"status": {"code": 2}} if span["status"] >= 500 else {}),
            }
        )
    batches = [
        {
            "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]},
            "scopeSpans": [{"spans": listed}],
        }
        for service, listed in by_service.items()
    ]
    return {"resourceSpans": batches}


# What comes before the traces, between them and after them, and how each is spelt.
EXPORTS = {
    "jaeger": ('{"data":[', ",", "]}", _jaeger_trace),
    "zipkin": ("[", ",", "]", _zipkin_trace),
    "otlp": ("", "\n", "", _otlp_request),
}


def write_export(path: Path, frame: pd.DataFrame, kind: str, *, gzipped: bool = False) -> None:
    """Write spans as one of EXPORTS, gzipped if asked or if the name ends in .gz."""
    opening, separator, closing, spell = EXPORTS[kind]
    level = 4 if gzipped else 9 if path.suffix == ".gz" else None
    with gzip.GzipFile(path, "wb", level, mtime=0) if level else path.open("wb") as file:
        file.write(opening.encode())
        for number, (_, spans) in enumerate(groupby(_plain_spans(frame), lambda span: span["trace"])):
            file.write(
                (separator * bool(number) + json.dumps(spell(list(spans)), separators=(",", ":"))).encode()
            )
        file.write(f"{closing}\n".encode())


def write_protobuf(path: Path, frame: pd.DataFrame, batch_spans: int = 512) -> None:
    """OTLP as the collector's file exporter writes it: each batch of spans after its length."""
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    spans = _plain_spans(frame)
    with path.open("wb") as file:
        while batch := list(islice(spans, batch_spans)):
            message, lists = TracesData(), {}
            for span in batch:
                if span["service"] not in lists:
                    listed = message.resource_spans.add()
                    listed.resource.attributes.add(key="service.name").value.string_value = span["service"]
                    lists[span["service"]] = listed.scope_spans.add().spans
                added = lists[span["service"]].add(
                    trace_id=bytes.fromhex(span["trace"]),
                    span_id=bytes.fromhex(span["id"]),
                    parent_span_id=bytes.fromhex(span["parent"]),
                    name=span["operation"],
                    start_time_unix_nano=span["start"] * 1000,
                    end_time_unix_nano=(span["start"] + span["duration"]) * 1000,
                )
                added.attributes.add(key="http.status_code").value.int_value = span["status"]
                if span["status"] >= 500:
                    added.status.code = 2
            data = message.SerializeToString()
            file.write(len(data).to_bytes(4) + data)


# An operation's own milliseconds, and its calls, each with how many times it is made on average.
SHOP = {
    "frontend GET /": (4, {"catalog ListProducts": 1, "cart GetCart": 0.9, "ads GetAds": 0.7}),
    "frontend GET /product": (
        3,
        {"catalog GetProduct": 1, "recommender Recommend": 0.9, "currency Convert": 1},
    ),
    "frontend GET /search": (3, {"search Query": 1, "ads GetAds": 0.5}),
    "frontend POST /cart": (2, {"catalog GetProduct": 1, "cart AddItem": 1}),
    "frontend POST /checkout": (5, {"auth Verify": 1, "checkout PlaceOrder": 1}),
    "frontend GET /health": (0.2, {}),
    "checkout PlaceOrder": (
        9,
        {
            "cart GetCart": 1,
            "catalog GetProduct": 2.5,
            "shipping Quote": 1,
            "payment Charge": 1,
            "email Send": 0.9,
        },
    ),
    "catalog ListProducts": (6, {"postgres SELECT products": 1}),
    "catalog GetProduct": (1.5, {"redis GET": 1, "postgres SELECT products": 0.3}),
    "recommender Recommend": (22, {"catalog GetProduct": 2.5}),
    "search Query": (35, {"catalog GetProduct": 1.5}),
    "cart GetCart": (1, {"redis GET": 1}),
    "cart AddItem": (1.5, {"redis SET": 1}),
    "payment Charge": (120, {"currency Convert": 0.5, "fraud Score": 1, "postgres INSERT payments": 1}),
    "shipping Quote": (14, {"currency Convert": 1}),
    "auth Verify": (4, {"redis GET": 1}),
    "ads GetAds": (11, {}),
    "currency Convert": (0.8, {}),
    "email Send": (45, {}),
    "fraud Score": (30, {}),
    "redis GET": (0.3, {}),
    "redis SET": (0.4, {}),
    "postgres SELECT products": (3, {}),
    "postgres INSERT payments": (7, {}),
}
SHOP_TRAFFIC = [30, 28, 12, 12, 13, 5]  # Of the first operations above.
LABELS = ["normal", "drop", "latency"]


def _shop_calls(rng: random.Random, name: str, parent: int, start: int, fault: str, day: int) -> list[dict]:
    """A span and all below it. A fault strikes the first call that the root makes."""
    own, calls = SHOP[name]
    span_id, rows = rng.getrandbits(63), []
    end = start + round(
        1000 * own * rng.lognormvariate(0, 0.45) * (25 if fault == "latency" and parent else 1)
    )
    callees = [callee for callee, mean in calls.items() for _ in range(int(mean + rng.random()))]
    for number, callee in enumerate(callees):
        strikes = fault if not parent and not number else "normal"
        if strikes != "drop" and (callee != "fraud Score" or day >= 3):
            below = _shop_calls(rng, callee, span_id, end, strikes, day)
            end += round(below[0]["duration"] * 1000)
            rows += below
    service, operation = name.split(" ", 1)
    span = {
        "parentSpanId": parent,
        "spanId": span_id,
        "startTime": pd.Timestamp(start // 10**6, unit="s"),
        "duration": (end - start) / 1000,
        "nanosecond": start % 10**6 * 1000,
        "DBhash": 0,
        "status": 0,
        "operationName": operation,
        "serviceName": service,
    }
    return [span, *rows]


def shop_spans(traces: int, day: int, seed: int | None = None, anomalies: int = 4) -> pd.DataFrame:
    """A day of the shop, in the columns of a test file. A fraud check is new on day 3.

    `anomalies` is the percentage of traces that get each of the two faults.
    """
    rng, rows = random.Random(day if seed is None else seed), []
    midnight = (pd.Timestamp("2026-01-01") + pd.Timedelta(days=day - 1)).value // 1000
    for start in sorted(midnight + rng.randrange(86_000 * 10**6) for _ in range(traces)):
        root = rng.choices(list(SHOP)[: len(SHOP_TRAFFIC)], SHOP_TRAFFIC)[0]
        label = rng.choices(LABELS, [100 - 2 * anomalies, anomalies, anomalies])[0]
        ids = {"traceIdHigh": rng.getrandbits(63), "traceIdLow": rng.getrandbits(63)}
        labels = {"graphLatencyLabel": int(label == "latency"), "graphStructureLabel": int(label == "drop")}
        for span in _shop_calls(rng, root, 0, start, label, day):
            # A collector loses some spans, and sends some twice.
            rows += [ids | span | {"nodeLatencyLabel": 0} | labels] * rng.choices([0, 1, 2], [3, 990, 7])[0]
    return pd.DataFrame(rows)


def write_sample(folder: Path, day: int) -> None:
    """Day 1 is split already, as TraceVAE's tables. Days 2 and 3 are exports, with a file of labels."""
    folder.mkdir(parents=True, exist_ok=True)
    frame = shop_spans(200 + 100 * day, day)
    if day == 1:
        frame.loc[frame["serviceName"] == "postgres", "DBhash"] = 7919
    # A trace with no call left makes no graph, so it cannot serve as a labelled anomaly.
    nodes = frame[frame["DBhash"] == 0]
    has_call = frame["traceIdLow"].isin(nodes.loc[nodes["parentSpanId"].isin(nodes["spanId"]), "traceIdLow"])
    frame.loc[~has_call, ["graphStructureLabel", "graphLatencyLabel"]] = 0
    label = frame["graphStructureLabel"] + 2 * frame["graphLatencyLabel"]
    if day == 1:
        rank = frame["traceIdLow"].factorize()[0] / frame["traceIdLow"].nunique()
        write_csv(folder / "train.csv", frame[(label == 0) & (rank < 0.7)].iloc[:, :11])
        write_csv(folder / "val.csv", frame[(label == 0) & (rank >= 0.7) & (rank < 0.85)].iloc[:, :11])
        write_csv(folder / "test.csv", frame[(label != 0) | (rank >= 0.85)])
        return
    # Cut by row, so that a trace can lie in two files.
    kinds = ["jaeger", "jaeger", "zipkin"] if day == 2 else ["otlp"] * 3
    for number, (kind, rows) in enumerate(zip(kinds, np.array_split(frame.index, 3), strict=True), 1):
        write_export(folder / f"{kind}-{number}.json{'l' * (kind == 'otlp')}.gz", frame.loc[rows], kind)
    anomalies = frame.assign(label=label)[label != 0].drop_duplicates("traceIdLow").itertuples()
    lines = [f"{row.traceIdHigh:016x}{row.traceIdLow:016x},{LABELS[row.label]}\n" for row in anomalies]
    (folder / "labels.csv").write_text("traceId,label\n" + "".join(lines))
