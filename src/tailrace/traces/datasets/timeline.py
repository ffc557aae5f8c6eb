"""Each service's latency and errors over a dataset's time, and the incident in it, for the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tailrace.sdk.arrays import NONE, Array, lowest_by, owners
from tailrace.sdk.contract import Json
from tailrace.traces.analysis.bursts import MINUTE, Burst, Bursts, Window
from tailrace.traces.analysis.calls import Operations
from tailrace.traces.analysis.differences import Difference
from tailrace.traces.analysis.findings import Periods
from tailrace.traces.analysis.incidents import FEW_TRACES, behaviours_in
from tailrace.traces.datasets.traffic import Traffic
from tailrace.traces.spans import FAILED, NO_START, SpanBatch, trace_runs
from tailrace.traces.store.latencies import Columns

_DRAWN_SERVICES = 8
_MAX_POINTS = 150
_STEPS = [MINUTE // 6, *(MINUTE * minutes for minutes in (1, 2, 5, 10, 30, 60, 180, 360, 1440))]
# A host with a wrong clock must not stretch the axis.
_STRAY_SHARE = 0.001
_CHECKED_BURSTS = 2


def make_timeline(traffic: Traffic, read: Callable[[], Iterator[Array]]) -> Json | None:
    """`read` gives the spans that `traffic` counted, as BUILT_SPAN records of whole traces."""
    period = traffic.starts.period(_STRAY_SHARE)
    if period is None:
        return None
    length = period.end - period.start
    step = next((step for step in _STEPS if length <= _MAX_POINTS * step), length // _MAX_POINTS)
    operations = Operations(list(traffic.names))
    services, limits = np.append(operations.services, NONE), _slow_limits(traffic)
    points, bursts = Columns(timed=0, latency=0.0, errors=0), Bursts()
    for spans in read():
        _watch(bursts, spans, limits)
        service = services[spans["name"]]
        is_entry, failed = services[spans["caller"]] != service, spans["flags"] & FAILED != 0
        rows = np.flatnonzero((is_entry | failed) & period.holds(spans["start"]))
        cells = points.rows_of(service[rows] << 32 | spans["start"][rows] // step - period.start // step)
        is_timed = is_entry[rows] & ~np.isnan(spans["duration"][rows])
        points.add("timed", cells, is_timed)
        points.add("latency", cells, np.where(is_timed, spans["duration"][rows], 0))
        points.add("errors", cells, failed[rows])

    incident = _confirm(bursts.clearest(), read, operations)
    return {
        "step_seconds": step // 10**6,
        "incident": incident,
        "points": _drawn_points(
            points, traffic, operations.service_names, incident, period.start // step, step
        ),
    }


def _slow_limits(traffic: Traffic) -> list[Array]:
    """Latencies that are high for each name. The first limit holds even if most of the period is slow."""
    p10, p25, p90 = (values + 0.1 for values in traffic.percentiles(10, 25, 90))
    return [p25 * np.maximum((p25 / p10) ** 5, 2), 1.5 * p90]


def _watch(bursts: Bursts, spans: Array, limits: list[Array]) -> None:
    firsts, sizes = trace_runs(spans)
    traces, names, durations = (
        owners(sizes),
        spans["name"].astype(np.int64),
        np.ascontiguousarray(spans["duration"]),
    )
    masks = [spans["flags"] & FAILED != 0, *(durations > limit[names] for limit in limits)]
    bursts.add(
        lowest_by(traces, spans["start"], len(firsts)), [(names[mask], traces[mask]) for mask in masks]
    )


def _confirm(bursts: list[Burst], read: Callable[[], Iterator[Array]], operations: Operations) -> Json | None:
    """The first burst that `compare` finds changed beside the rest of the period."""
    for burst in bursts[:_CHECKED_BURSTS]:
        batches = (SpanBatch(spans, operations.names, 0) for spans in read())
        rest, inside = behaviours_in(
            batches, operations, [partial(_is_outside, burst.extent), burst.core.holds]
        )
        if rest.traces >= FEW_TRACES and inside.traces:
            periods = Periods(rest, inside, operations.names)
            difference = Difference.between(periods).by_breadth(periods)
            if difference.is_change:
                services = [service for service, _, _ in difference.ranked[:3]]
                began, ended = burst.extent.as_text()
                return {"began": began, "ended": ended, "cause": difference.cause, "suspects": services}
    return None


def _is_outside(window: Window, starts: Array) -> Array:
    return ~window.holds(starts) & (starts < NO_START)


def _drawn_points(
    points: Columns, traffic: Traffic, services: list[str], incident: Json | None, first_step: int, step: int
) -> list[list[object]]:
    """Service, time, mean latency and errors, for the suspects, the failing and the busiest."""
    codes, spans = points.keys >> 32, traffic.service_spans()
    errors = dict(zip(services, np.bincount(codes, points.columns["errors"], len(services)), strict=True))
    failing = sorted(filter(errors.__getitem__, services), key=lambda service: (-errors[service], service))
    busiest = sorted(spans, key=lambda service: (-spans[service], service))
    drawn = list(dict.fromkeys([*(incident["suspects"] if incident else ()), *failing[:3], *busiest]))
    rows = np.flatnonzero(np.isin(codes, [services.index(service) for service in drawn[:_DRAWN_SERVICES]]))
    times, means = (first_step + (points.keys & 0xFFFFFFFF)) * step // 1000, points.mean("latency", "timed")
    return [
        [
            services[codes[row]],
            int(times[row]),
            None if np.isnan(means[row]) else float(f"{means[row]:.4g}"),
            int(points.columns["errors"][row]),
        ]
        for row in sorted(rows.tolist(), key=lambda row: (drawn.index(services[codes[row]]), times[row]))
    ]
