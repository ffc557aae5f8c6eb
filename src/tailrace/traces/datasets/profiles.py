"""From the profiles that writing the stores gave: the latency ranges, and a run's summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from tailrace.sdk import Summary
from tailrace.sdk.contract import Json
from tailrace.traces.ids.yaml_files import Ranges
from tailrace.traces.spans import Name

_CHARTED_OPERATIONS = 20


def latency_ranges(profiles: Mapping[str, Json]) -> Ranges:
    """Each operation's range, from the first of the stores that has it."""
    rows = (row for profile in reversed(list(profiles.values())) for row in profile["operations"])
    return {row["id"]: _latency_range(row) for row in rows}


def _latency_range(row: Json) -> dict[str, float]:
    # The model divides by the deviation, so with 0 any other latency would be 100,000 times too far out.
    spread = row["std_latency"] or max(abs(row["mean_latency"]), 1.0)
    return {"mean": row["mean_latency"], "p99": row["p99_latency"], "std": spread}


def summarise(profiles: Mapping[str, Json], spans_in: int, set_aside: Mapping[str, int]) -> Summary:
    sizes = {store: {key: p[key] for key in ("graphs", "nodes", "spans")} for store, p in profiles.items()}
    operations = {row["id"]: row["service"] for p in profiles.values() for row in p["operations"]}
    calls: Counter[tuple[str, str]] = Counter()
    service_spans: Counter[str] = Counter()
    spans: Counter[Name] = Counter()
    errors: Counter[Name] = Counter()
    for profile in profiles.values():
        calls.update({(caller, callee): count for caller, callee, count in profile["service_calls"]})
        for row in profile["operations"]:
            service_spans[row["service"]] += row["spans"]
            spans[row["service"], row["operation"]] += row["spans"]
            errors[row["service"], row["operation"]] += row["errors"]
    largest = max(profiles, key=lambda store: profiles[store]["graphs"])
    slowest = sorted(profiles[largest]["operations"], key=lambda row: -row["p99_latency"])
    stored = sum(size["spans"] for size in sizes.values())
    empty = [store for store in ("train", "val", "test") if store in sizes and not sizes[store]["graphs"]]
    return Summary(
        unit="spans",
        rows_in=spans_in,
        rows_out=stored,
        set_aside=set_aside,
        figures={
            "graphs": sum(size["graphs"] for size in sizes.values()),
            "spans_stored": stored,
            "services": len(set(operations.values())),
            "operations": len(operations),
        },
        details={"stores": sizes},
        warnings=[f"no graph went to {' or '.join(empty)}."] if empty else [],
        chart_data={
            "store": largest,
            "operations": slowest[:_CHARTED_OPERATIONS],
            "errors": [
                [*name, count, spans[name]] for name, count in (+errors).most_common(_CHARTED_OPERATIONS)
            ],
            "stored_errors": errors.total(),
            "structures": profiles[largest]["structures"],
            "service_spans": dict(service_spans.most_common()),
            "service_calls": [[*pair, count] for pair, count in calls.most_common()],
        },
    )
