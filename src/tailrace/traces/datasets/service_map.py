"""Place services in columns, so that calls go from left to right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from statistics import fmean

from tailrace.sdk.contract import Json

MAX_SERVICES = 30
_MAX_EDGES = 70


def lay_out(
    spans: Mapping[str, int], calls: Sequence[tuple[str, str, int]]
) -> tuple[list[Json], list[Json], int]:
    """The services' places, the points of each call's curve, and the length of the longest column.

    Both arguments have the busiest first.
    """
    callers: dict[str, list[str]] = {service: [] for service in list(spans)[:MAX_SERVICES]}
    edges = [call for call in calls if call[0] != call[1] and call[0] in callers and call[1] in callers]
    edges = edges[:_MAX_EDGES]
    for caller, callee, _ in edges:
        callers[callee].append(caller)
        try:
            TopologicalSorter(callers).prepare()
        except CycleError:  # The rarest call of a cycle is the one that goes backwards.
            callers[callee].pop()
    column: dict[str, int] = {}
    for service in TopologicalSorter(callers).static_order():
        column[service] = 1 + max((column[caller] for caller in callers[service]), default=-1)
    columns = [[s for s in callers if column[s] == index] for index in range(max(column.values()) + 1)]
    height: dict[str, float] = {}
    for members in columns:
        members.sort(key=lambda service: fmean([height[caller] for caller in callers[service]] or [0]))
        height |= {service: (row + 0.7) / (len(members) + 0.2) for row, service in enumerate(members)}
    places = [{"name": s, "x": column[s], "y": height[s], "spans": spans[s]} for s in callers]
    curves = []
    for edge, (caller, callee, count) in enumerate(edges):
        (x0, y0), (x1, y1) = ((column[service], height[service]) for service in (caller, callee))
        # A call that skips a column bows, so as not to pass for one to a service in between.
        bow = 0 if x1 == x0 + 1 else 0.06
        points = [(x0, y0), ((x0 + x1) / 2, y0 + bow), ((x0 + x1) / 2, y1 + bow), (x1, y1)]
        curves += [
            {"edge": edge, "step": step, "x": x, "y": y, "caller": caller, "callee": callee, "calls": count}
            for step, (x, y) in enumerate(points)
        ]
    return places, curves, max(map(len, columns))
