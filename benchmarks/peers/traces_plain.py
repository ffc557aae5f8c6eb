"""TraceVAE's rules, written plainly: one Python object for each span, pickled one graph at a time.

The tests compare the real implementation with `graphs_of`. As a program, it is the benchmark's peer:
    python traces_plain.py FOLDER STORE_FILE
"""

import csv
import pickle
import sqlite3
import sys
import types
from collections import defaultdict
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import groupby
from operator import attrgetter
from pathlib import Path

MODULE = "tracegnn.data.trace_graph"
SLOTS = {
    "TraceGraph": "version trace_id parent_id root node_count max_depth data",
    "TraceGraphNode": "node_id service_id operation_id features children spans scores anomaly",
    "TraceGraphNodeFeatures": "span_count max_latency min_latency avg_latency",
    "TraceGraphSpan": "span_id start_time latency",
}
CLASSES = {
    name: type(name, (), {"__slots__": slots.split(), "__module__": MODULE}) for name, slots in SLOTS.items()
}
DATA = [{}, {"is_anomaly": True, "anomaly_type": "drop"}, {"is_anomaly": True, "anomaly_type": "latency"}]


def stand_in_modules():
    """What `sys.modules` needs for pickle to find TraceVAE's classes."""
    modules = {name: types.ModuleType(name) for name in ("tracegnn", "tracegnn.data", MODULE)}
    vars(modules[MODULE]).update(CLASSES)
    return modules


def _new(kind, *values):
    made = CLASSES[kind]()
    for slot, value in zip(made.__slots__, values, strict=True):
        setattr(made, slot, value)
    return made


def _label(row):
    return 1 if int(row["graphStructureLabel"]) else 2 if int(row["graphLatencyLabel"]) else 0


def graphs_of(rows, services, operations, label=None, min_nodes=2, max_nodes=32):
    """The graphs of one store. `label` is 0, 1 or 2 for a store of a test file."""
    traces = defaultdict(dict)
    for row in rows:
        service = services.get(row["serviceName"])
        operation = operations.get(f"{row['serviceName']}/{row['operationName']}")
        if int(row["DBhash"]) or None in (service, operation) or (label is not None and _label(row) != label):
            continue
        whole, rest = divmod(int(row["nanosecond"]), 1000)
        fraction = timedelta(microseconds=round(whole + Fraction(rest, 1000)) if rest else whole)
        traces[int(row["traceIdHigh"]), int(row["traceIdLow"])][int(row["spanId"])] = types.SimpleNamespace(
            id=int(row["spanId"]),
            parent=int(row["parentSpanId"]),
            service=service,
            operation=operation,
            start=datetime.fromisoformat(row["startTime"]) + fraction,
            duration=float(row["duration"]),
            children=[],
        )
    for trace_id, spans in traces.items():
        roots = []
        for span in sorted(spans.values(), key=attrgetter("service", "operation", "start")):
            (spans[span.parent].children if span.parent and span.parent in spans else roots).append(span)
        for root in roots:
            graph = _merge(trace_id, root, dict(DATA[label or 0]))
            if min_nodes <= graph.node_count <= max_nodes:
                yield graph


def _merge(trace_id, root, data):
    holder = []
    queue = [([root], holder, 0)]
    for node_id, (members, siblings, depth) in enumerate(queue):
        durations = [span.duration for span in members]
        mean = durations[0]
        for k, duration in enumerate(durations[1:], 2):
            mean += (duration - mean) * (1 / k)
        features = _new("TraceGraphNodeFeatures", len(members), max(durations), min(durations), mean)
        spans = [_new("TraceGraphSpan", span.id, span.start, span.duration) for span in members]
        node = _new(
            "TraceGraphNode",
            node_id,
            members[0].service,
            members[0].operation,
            features,
            [],
            spans,
            None,
            None,
        )
        siblings.append(node)
        children = sorted((child for span in members for child in span.children), key=attrgetter("operation"))
        queue += [
            (list(run), node.children, depth + 1) for _, run in groupby(children, attrgetter("operation"))
        ]
    return _new("TraceGraph", 2, trace_id, root.parent, holder[0], len(queue), queue[-1][2], data)


def write_store(path, graphs, protocol=4):
    import cramjam

    values = (bytes(cramjam.snappy.compress_raw(pickle.dumps(graph, protocol))) for graph in graphs)
    with sqlite3.connect(path) as database:
        database.execute('CREATE TABLE "data" ("key" INT PRIMARY KEY, "value" BLOB)')
        database.executemany("INSERT INTO data VALUES (?, ?)", enumerate(values))
    database.close()


def main(folder, store):
    import yaml

    sys.modules.update(stand_in_modules())
    maps = (Path(folder, "id_manager", f"{kind}_id.yml").read_text() for kind in ("service", "operation"))
    with Path(folder, "train.csv").open(newline="") as file:
        write_store(store, graphs_of(csv.DictReader(file), *map(yaml.safe_load, maps)))


if __name__ == "__main__":
    main(*sys.argv[1:])
