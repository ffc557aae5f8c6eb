"""Errors that came or went, and calls that appeared, went missing or are repeated more."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from tailrace.sdk.arrays import NONE, Array
from tailrace.traces.analysis.behaviour import Behaviour
from tailrace.traces.analysis.calls import tag_of
from tailrace.traces.analysis.findings import BENIGN, MIN_Z, Finding, Periods, percent, suspects
from tailrace.traces.analysis.significance import compare_logs, compare_shares, likely_rise
from tailrace.traces.analysis.totals import last_of, pack, unpack, without_last

# How well the other end of a call explains what is seen at one end.
_OTHER_END = 0.5
# The same for a service that is merely called more often, or less.
_BYSTANDER = 0.25
# How well a callee explains that its caller gives up after calling it. Its answer may have been wrong.
_LAST_CALLEE = 0.9


def call_changes(periods: Periods) -> Iterator[Finding]:
    clients = _clients(periods.before)
    yield from _changed_calls(periods, clients)
    yield from _repeated_calls(periods, clients)
    yield from _changed_endings(periods)
    yield from _changed_entry_points(periods)


def error_changes(periods: Periods) -> Iterator[Finding]:
    sides = periods.before, periods.after
    keys = np.intersect1d(np.union1d(sides[0].errors.keys, sides[1].errors.keys), sides[1].operations.keys)
    spans = [side.operations.at(keys) for side in sides]
    old, new = (
        side.errors.at(keys)["count"] / np.maximum(n["count"], 1e-9)
        for side, n in zip(sides, spans, strict=True)
    )
    # An operation that is new is expected to fail as seldom as one that is well known.
    z = compare_shares(
        old, np.where(spans[0]["traces"], spans[0]["traces"], spans[1]["traces"]), new, spans[1]["traces"]
    )
    servers = _usual_servers(periods, keys[z >= MIN_Z])
    for row in np.flatnonzero(z >= MIN_Z).tolist():
        (operation,), rise = unpack(int(keys[row]), 1), float(new[row] - old[row])
        text = f"errors that begin in {periods.name(operation)} {_from_to(old[row], new[row])} of its spans"
        weights = {periods.service(operation): 1.0}
        if operation in servers:  # A client span fails when its server does not answer.
            weights = {periods.service(operation): _OTHER_END, servers[operation]: 1.0}
            text += f", which call {servers[operation]}"
        # Even a few percent of failures matter, hence the root.
        size = math.sqrt(abs(rise) * abs(rise) / max(old[row], new[row])) * (1 if rise > 0 else BENIGN)
        examples = partial(periods.after.errors.examples, int(keys[row])) if rise > 0 else list
        yield Finding(f"errors in {periods.service(operation)}", text, size, float(z[row]), weights, examples)


def _from_to(old: float, new: float) -> str:
    return f"{'rose' if new > old else 'fell'} from {percent(old)} to {percent(new)}"


def _clients(period: Behaviour) -> dict[int, list[int]]:
    """For each operation, the operations of the client spans that call it."""
    clients = defaultdict(list)
    for client, server in (unpack(key, 2) for key in period.times.keys.tolist()):
        clients[server].append(client)
    return clients


def _usual_servers(periods: Periods, operations: Array) -> dict[int, str]:
    """For each of these operations whose spans nearly all were calls to one other service, that service."""
    keys = periods.before.times.keys
    keys = keys[np.isin(without_last(keys), operations)]
    counts: dict[int, Counter[str | None]] = defaultdict(Counter)
    for key, count in zip(keys.tolist(), periods.before.times.at(keys)["count"].tolist(), strict=True):
        client, server = unpack(key, 2)
        counts[client][None if server == NONE else periods.service(server)] += count
    commonest = ((client, *seen.most_common(1)[0], seen.total()) for client, seen in counts.items())
    return {
        client: service for client, service, count, total in commonest if service and count >= 0.9 * total
    }


def _in_shared_contexts(periods: Periods, keys: Array) -> tuple[Array, list[dict[str, Array]]]:
    """The keys whose context occurs in both periods, and that context's totals in each."""
    sides = periods.before, periods.after
    keys = keys[np.isin(without_last(keys), np.intersect1d(sides[0].handlers.keys, sides[1].handlers.keys))]
    return keys, [side.handlers.at(without_last(keys)) for side in sides]


def _handler(periods: Periods, caller: int, handler: int) -> str:
    return periods.name(handler) + ("" if caller == NONE else f" (called by {periods.service(caller)})")


def _changed_calls(periods: Periods, clients: dict[int, list[int]]) -> Iterator[Finding]:
    sides = periods.before, periods.after
    keys, contexts = _in_shared_contexts(periods, np.union1d(sides[0].calls.keys, sides[1].calls.keys))
    old, new = (side.calls.at(keys)["count"] / n["count"] for side, n in zip(sides, contexts, strict=True))
    z = compare_shares(old, contexts[0]["traces"], new, contexts[1]["traces"])
    rises = likely_rise(old, contexts[0]["traces"], new, contexts[1]["traces"])
    # A handler that makes other calls in place of those it dropped has taken another path, and not given up.
    context = np.unique(without_last(keys), return_inverse=True)[1]
    lost, moved = (
        np.bincount(context, shares)[context] for shares in (np.maximum(old - new, 0), np.abs(old - new))
    )
    loss = (lost / np.maximum(moved, 1e-9)) ** 2
    for row in np.flatnonzero(z >= MIN_Z).tolist():
        key, rise = int(keys[row]), float(rises[row])
        caller, handler, callee = unpack(key, 3)
        own, other = periods.service(handler), periods.service(callee)
        subject = f"calls from {_handler(periods, caller, handler)} to {periods.name(callee)}"
        shares = f"from {percent(old[row])} to {percent(new[row])} of its requests"
        weights = suspects((own, 1.0), (other, _BYSTANDER))
        if rise > 0:
            text, examples = (
                f"{subject} {'became commoner' if old[row] else 'appeared'}, {shares}",
                partial(periods.after.calls.examples, key),
            )
            yield Finding(f"calls by {own}", text, BENIGN * rise, float(z[row]), weights, examples)
            continue
        text = f"{subject} went missing, {shares}"
        if _is_unanswered(periods, caller, handler, callee, clients.get(callee, [])):
            text, weights = (
                f"{text}, though {own} still sends them",
                suspects((own, _OTHER_END), (other, 1.0)),
            )
        examples = partial(
            periods.after.handlers.examples, int(pack(caller, handler)), int(tag_of(np.array([callee]))[0])
        )
        yield Finding(f"calls by {own}", text, -rise * float(loss[row]), float(z[row]), weights, examples)


def _is_unanswered(periods: Periods, caller: int, handler: int, callee: int, clients: list[int]) -> bool:
    """Whether the client spans remain where the server's are gone, as when the callee is down."""
    sides, key = (periods.before, periods.after), pack(caller, handler, np.array([callee]))
    handlers = [side.handlers.at(without_last(key))["count"][0] for side in sides]
    answered = [side.calls.at(key)["calls"][0] / count for side, count in zip(sides, handlers, strict=True)]
    childless = pack(np.array(clients, np.int64), NONE)
    unanswered = [
        side.times.at(childless)["count"].sum() / n for side, n in zip(sides, handlers, strict=True)
    ]
    return bool(unanswered[1] - unanswered[0] >= (answered[0] - answered[1]) / 2 > 0)


def _repeated_calls(periods: Periods, clients: dict[int, list[int]]) -> Iterator[Finding]:
    keys = np.intersect1d(periods.before.calls.keys, periods.after.calls.keys, assume_unique=True)
    before, after = periods.before.calls.at(keys), periods.after.calls.at(keys)
    rises, z = compare_logs(before, after)
    # One client operation, such as GET, may serve many callees, and those are counted themselves.
    shared = Counter(client for server, listed in clients.items() if server != NONE for client in listed)
    for row in np.flatnonzero(z >= MIN_Z).tolist():
        caller, handler, callee = unpack(int(keys[row]), 3)
        if shared[callee] > 1:
            continue
        old, new = (side["calls"][row] / side["count"][row] for side in (before, after))
        text = f"{_handler(periods, caller, handler)} calls {periods.name(callee)} "
        text += f"{new:.3g} times a request, and did {old:.3g} times before"
        weights = suspects((periods.service(handler), 1.0), (periods.service(callee), _BYSTANDER))
        examples = partial(periods.after.calls.examples, int(keys[row])) if rises[row] > 0 else list
        size = -math.expm1(-abs(rises[row])) * (1 if rises[row] > 0 else BENIGN)
        yield Finding(f"calls by {periods.service(handler)}", text, size, float(z[row]), weights, examples)


def _changed_endings(periods: Periods) -> Iterator[Finding]:
    """A service that answers wrongly may look healthy. What shows is that its callers stop there."""
    sides = periods.before, periods.after
    keys = np.intersect1d(sides[0].calls.keys, sides[1].calls.keys, assume_unique=True)
    callers = [side.calls.at(keys) for side in sides]
    old, new = (side.endings.at(keys)["count"] / n["count"] for side, n in zip(sides, callers, strict=True))
    z = compare_shares(old, callers[0]["traces"], new, callers[1]["traces"])
    rises = likely_rise(old, callers[0]["traces"], new, callers[1]["traces"])
    below: dict[tuple[int, int], set[str]] = defaultdict(set)
    contexts = pack(last_of(without_last(keys)), last_of(keys))[z >= MIN_Z]
    onward = sides[1].calls.keys[np.isin(without_last(sides[1].calls.keys), contexts)]
    for caller, handler, callee in (unpack(key, 3) for key in onward.tolist()):
        below[caller, handler].add(periods.service(callee))
    for row in np.flatnonzero(z >= MIN_Z).tolist():
        (caller, handler, callee), rise = unpack(int(keys[row]), 3), float(rises[row])
        text = (
            f"{_handler(periods, caller, handler)} stops after calling {periods.name(callee)} "
            f"in {percent(new[row])} of such requests, "
            f"{'up' if rise > 0 else 'down'} from {percent(old[row])}"
        )
        own = periods.service(handler)
        deeper = ((service, _LAST_CALLEE * _OTHER_END) for service in sorted(below[handler, callee]))
        weights = suspects((own, 1.0), (periods.service(callee), _LAST_CALLEE), *deeper)
        if rise > 0:
            examples = partial(periods.after.endings.examples, int(keys[row]))
            yield Finding(f"calls by {own}", text, rise, float(z[row]), weights, examples)
        else:
            yield Finding(f"calls by {own}", text, -rise * BENIGN, float(z[row]), weights, list)


def _changed_entry_points(periods: Periods) -> Iterator[Finding]:
    """Requests that came in only one period. A mere change in their mix is the users' doing."""
    sides = periods.before, periods.after
    keys = np.setxor1d(sides[0].handlers.keys, sides[1].handlers.keys, assume_unique=True)
    keys = keys[without_last(keys) == pack(NONE)]
    old, new = (side.handlers.at(keys)["traces"] / side.traces for side in sides)
    z = compare_shares(old, np.array(sides[0].traces), new, np.array(sides[1].traces))
    for row in np.flatnonzero(z >= MIN_Z).tolist():
        _, handler = unpack(int(keys[row]), 2)
        verb = "appeared" if new[row] else "went missing"
        text = f"requests that begin at {periods.name(handler)} {verb}, "
        text += f"from {percent(old[row])} to {percent(new[row])} of traces"
        size = float(old[row] + BENIGN * new[row])
        examples = partial(periods.after.handlers.examples, int(keys[row]))
        yield Finding(
            f"requests to {periods.service(handler)}",
            text,
            size,
            float(z[row]),
            {periods.service(handler): 1.0},
            examples,
        )
