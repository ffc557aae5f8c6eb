-- Written by schema.py.
CREATE TABLE "data" ("key" INT PRIMARY KEY, "value" BLOB);

CREATE TABLE operations (
    id INTEGER NOT NULL,
    service_id INTEGER NOT NULL,
    service TEXT NOT NULL,
    operation TEXT NOT NULL,
    nodes INTEGER NOT NULL,
    spans INTEGER NOT NULL,
    mean_latency FLOAT,
    std_latency FLOAT,
    p50_latency FLOAT,
    p99_latency FLOAT,
    max_latency FLOAT,
    errors INTEGER,
    PRIMARY KEY (id)
);

CREATE TABLE edges (
    id INTEGER NOT NULL,
    caller_id INTEGER NOT NULL,
    callee_id INTEGER NOT NULL,
    caller_service TEXT NOT NULL,
    caller_operation TEXT NOT NULL,
    callee_service TEXT NOT NULL,
    callee_operation TEXT NOT NULL,
    calls INTEGER NOT NULL,
    mean_latency FLOAT,
    errors INTEGER,
    PRIMARY KEY (id),
    FOREIGN KEY(caller_id) REFERENCES operations (id),
    FOREIGN KEY(callee_id) REFERENCES operations (id)
);

CREATE TABLE graphs (
    "key" INTEGER NOT NULL,
    trace_id TEXT NOT NULL,
    parent_id INTEGER NOT NULL,
    start DATETIME NOT NULL,
    latency FLOAT,
    nodes INTEGER NOT NULL,
    spans INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    root_operation_id INTEGER NOT NULL,
    structure TEXT NOT NULL,
    edge_ids TEXT NOT NULL,
    errors INTEGER,
    PRIMARY KEY ("key"),
    FOREIGN KEY(root_operation_id) REFERENCES operations (id)
);

CREATE TABLE errors (
    "key" INTEGER NOT NULL,
    node_id INTEGER NOT NULL,
    span_id INTEGER NOT NULL,
    operation_id INTEGER NOT NULL,
    PRIMARY KEY ("key", node_id, span_id),
    FOREIGN KEY("key") REFERENCES graphs ("key"),
    FOREIGN KEY(operation_id) REFERENCES operations (id)
)
 WITHOUT ROWID;

CREATE INDEX graphs_by_trace ON graphs (trace_id);

CREATE VIEW graph_edges AS
    SELECT graphs.key, graphs.trace_id, edges.id AS edge_id,
        caller_service, caller_operation, callee_service, callee_operation
    FROM graphs, json_each(graphs.edge_ids) AS listed JOIN edges ON edges.id = listed.value;

CREATE VIEW structures AS SELECT structure, root_operation_id, depth,
    count(*) AS graphs, avg(latency) AS mean_latency, min(key) AS first_key
    FROM graphs GROUP BY structure;
