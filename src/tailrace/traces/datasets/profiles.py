"""From what writing the stores gave: the latency ranges, and a run's summary."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

from tailrace.sdk import Summary
from tailrace.sdk.contract import Json
from tailrace.traces.ids.yaml_files import Ranges
from tailrace.traces.spans import REASONS
from tailrace.traces.store.writer import Profile


def latency_ranges(profiles: Mapping[str, Profile]) -> Ranges:
    """Each operation's range, from the first of the stores that has a timed span of it."""
    ranges: Ranges = {}
    for profile in reversed(list(profiles.values())):
        for row in profile.operations[["id", "mean_latency", "p99_latency", "std_latency"]]:
            id_, mean, p99, spread = row.item()
            if math.isnan(mean):
                ranges.setdefault(id_, {"mean": 0.0, "p99": 0.0, "std": 1.0})
            else:
                # The model divides by the deviation, so 0 would put any other latency far too far out.
                ranges[id_] = {"mean": mean, "p99": p99, "std": spread or max(mean, 1.0)}
    return ranges


def summarise(profiles: Mapping[str, Profile], spans_in: int, counts: Counter[str], traffic: Json) -> Summary:
    """`traffic` is the chart data of all spans."""
    sizes = {store: profile.sizes for store, profile in profiles.items()}
    largest = max(sizes, key=lambda store: sizes[store]["graphs"])
    stored = sum(size["spans"] for size in sizes.values())
    return Summary(
        unit="spans",
        rows_in=spans_in,
        rows_out=stored,
        set_aside={reason: counts[reason] for reason in REASONS},
        figures={
            "graphs": sum(size["graphs"] for size in sizes.values()),
            "spans_stored": stored,
            "services": len(traffic["service_spans"]),
            "operations": traffic["operation_count"],
            "orphans": counts["orphans"],
            "errors": counts["errors"],
            "traces": counts["traces"],
            "spans": spans_in - counts["duplicate"],
        },
        details={"stores": sizes}
        | {name: counts[name] for name in ("orphans", "mixed_label_traces", "untimed")},
        chart_data=traffic | {"store": largest, "structures": profiles[largest].structures},
    )
