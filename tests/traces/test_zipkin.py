"""Zipkin's rules for parts of spans and shared ids, and trace ids that were cut to 64 bits."""

import json
import random

import pytest

from tailrace.traces.ids.maps import IdMaps
from tests.traces.helpers import by_name, convert, graphs, timings


def record(span_id, parent, service, name="call", *, trace="a", duration=1500, host=None, **more):
    fields = {"traceId": trace, "id": f"{span_id:x}", "parentId": parent and f"{parent:x}", "name": name}
    fields |= {"timestamp": duration and 10**15, "duration": duration}
    fields["localEndpoint"] = {"serviceName": service, "ipv4": host and f"192.0.2.{host}"}
    return {key: value for key, value in (fields | more).items() if value}


def read(folder, *files, **options):
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for number, records in enumerate(files):
        (folder / f"in/{number}.json").write_text(json.dumps(records))
    return convert(folder / "in", folder / "out", **options)


def shapes(folder):
    def shape(tree):
        name, spans, children = tree
        name += f" x{len(spans)}" * (len(spans) > 1)
        return {name: list(map(shape, children))} if children else name

    return list(map(shape, by_name(folder / "out")))


ROOT = record(1, 0, "web", "home")


@pytest.mark.parametrize("step", [1, -1])
def test_the_parts_of_a_span_merge_in_any_order_and_across_shards(step, tmp_path):
    parts = [
        [ROOT, record(2, 0, "api", "", duration=4000)],
        [record(2, 1, None, "serve", duration=None)],
        [record(2, 0, None, "", duration=None, tags={"error": "late"})],
    ]

    summary = read(tmp_path, *parts[::step], shards=3)

    assert [(name, *rest) for name, _, *rest in timings(tmp_path / "out")[0]] == [
        ("web/home", 1.5, False),
        ("api/serve", 4, True),
    ]
    assert list(IdMaps.read(tmp_path / "out/id_manager").operations) == ["", "api/serve", "web/home"]
    assert (summary.set_aside["duplicate"], summary.details["untimed"]) == (2, 0)


@pytest.mark.parametrize(
    ("client", "server"),
    [
        ({}, {"shared": True}),
        ({"kind": "CLIENT"}, {"kind": "SERVER"}),
        ({"kind": "CLIENT"}, {}),
        ({}, {"kind": "SERVER"}),
    ],
)
def test_a_client_and_a_server_that_share_an_id_are_both_kept(client, server, tmp_path):
    late_part = record(2, 0, "api", "", duration=None)
    children = [record(3, 2, "api", "query"), record(4, 2, "web", "connect")]

    read(tmp_path, [late_part, record(2, 1, "api", **server), record(2, 1, "web", **client), ROOT, *children])

    assert shapes(tmp_path) == [{"web/home": [{"web/call": [{"api/call": ["api/query"]}, "web/connect"]}]}]


def test_a_service_that_calls_itself_keeps_both_sides(tmp_path):
    sides = [record(2, 1, "web", name, kind=name.upper()) for name in ("server", "client")]

    read(tmp_path, [ROOT, *sides, record(3, 2, "web", "query")])

    assert shapes(tmp_path) == [{"web/home": [{"web/client": [{"web/server": ["web/query"]}]}]}]


@pytest.mark.parametrize("has_client", [True, False])
def test_two_servers_are_both_kept_with_their_own_children(has_client, tmp_path):
    servers = [record(2, 1, "api", f"serve{host}", host=host, shared=True) for host in (1, 2)]
    children = [record(2 + host, 2, "api", f"query{host}", host=host) for host in (1, 2)]

    read(tmp_path, [ROOT, *servers, *children, *[record(2, 1, "web")] * has_client])

    below = [{f"api/serve{host}": [f"api/query{host}"]} for host in (1, 2)]
    assert shapes(tmp_path) == [{"web/home": [{"web/call": below}] if has_client else below}]


def messy_trace(rng, trace):
    """Records that agree on little: every field may be left out, and many share an id or a start."""
    return [
        record(
            span_id,
            rng.choice([0, span_id - 1, span_id - 1, span_id // 2]),
            rng.choice([None, "a", "a", "b"]),
            rng.choice(["", "x", "x", "y"]),
            trace=f"{trace:x}",
            duration=rng.choice([None, 1000, 1001, 7003]),
            host=rng.choice([None, None, 1, 2]),
            kind=rng.choice([None, "CLIENT", "SERVER"]),
            shared=rng.random() < 0.3,
            tags=rng.choice([None, None, {"error": ""}]),
        )
        for span_id in range(1, rng.randint(2, 9))
        for _ in range(rng.choice([1, 1, 2, 2, 3, 5]))
    ]


@pytest.mark.parametrize("orphans", ["keep", "reattach"])
def test_shuffling_the_records_never_changes_a_graph(orphans, tmp_path):
    rng, results = random.Random(orphans), []
    records = [part for trace in range(1, 200) for part in messy_trace(rng, trace)]
    for attempt in range(4):
        rng.shuffle(records)
        folder = tmp_path / str(attempt)
        summary = read(folder, records[::2], records[1::2], min_nodes=1, orphans=orphans, shards=attempt + 1)
        found = zip(map(str, graphs(folder / "out")), map(str, timings(folder / "out")), strict=True)
        results.append((sorted(found), summary.set_aside))

    assert len(results[0][0]) > 200
    assert all(result == results[0] for result in results)


def test_short_trace_ids_are_joined_unless_the_option_says_no(tmp_path):
    whole, short = "7" * 16 + "0" * 15 + "a", "a"
    records = [ROOT | {"traceId": whole}, record(2, 1, "api", trace=short), record(3, 2, "db", trace=short)]

    assert "join_short_ids" in " ".join(read(tmp_path, records, join_short_ids=False).warnings)

    summary = read(tmp_path, records, shards=5)
    assert shapes(tmp_path) == [{"web/home": [{"api/call": ["db/call"]}]}]
    assert graphs(tmp_path / "out")[0]["trace_id"] == [0x7777777777777777, 10]
    assert summary.figures["orphans"] == 0


def test_a_short_id_that_fits_two_traces_joins_neither(tmp_path):
    roots = [ROOT | {"traceId": digit * 16 + "0" * 15 + "a"} for digit in "12"]

    summary = read(tmp_path, [*roots, record(2, 1, "api")], join_short_ids=True, min_nodes=1)

    assert (summary.figures["graphs"], summary.figures["orphans"]) == (3, 1)


def test_a_short_id_with_a_root_of_its_own_is_another_trace(tmp_path):
    roots = [ROOT | {"traceId": "7" * 16 + "0" * 15 + "a"}, ROOT | {"id": "9"}]

    assert read(tmp_path, roots, min_nodes=1).figures["traces"] == 2
