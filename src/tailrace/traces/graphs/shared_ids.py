"""Envoy, Brave and others give a client and its server one span id. Both spans are kept, in any format."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, scramble
from tailrace.sdk.arrow import find_pairs, number_pairs
from tailrace.traces.spans import CLIENT, ENDPOINT_PARTS, MERGED_AWAY, SERVER, SHARED, TRACEVAE, ZIPKIN, Name


def mark_servers(spans: Array, traces: Array, names: Sequence[Name]) -> None:
    """Set SHARED, which only Zipkin records, on the other formats' spans that have their client's id."""
    keys = scramble(traces) ^ spans["span_id"]
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return
    rows = np.flatnonzero(np.isin(keys, repeated) & (spans["flags"] & (ZIPKIN | TRACEVAE) == 0))
    rows = rows[~spans["is_database"][rows]]
    if not len(rows):
        return
    own, services = spans.take(rows), _services(spans, names)
    parents = find_pairs((traces, spans["span_id"]), (traces[rows], own["parent_id"]))
    is_at_caller = (parents != NONE) & (services[parents] == services[rows])
    is_client, is_server = own["flags"] & CLIENT != 0, own["flags"] & SERVER != 0
    # Where no kind tells, the client is in its parent's service, or else is the longer, earlier span.
    evidence = (
        services[rows],
        -own["start"],
        np.nan_to_num(own["duration"]),
        is_at_caller,
        ~is_server,
        is_client,
    )
    order = np.lexsort(evidence)
    groups, count = number_pairs(traces[rows], own["span_id"])
    client = order[last_by(groups[order], count)][groups]
    # A span that is reported again may have a new name, but keeps its start.
    is_another = (own["name"] != own["name"][client]) & (own["start"] != own["start"][client])
    is_another |= (services[rows] != services[rows[client]]) | (is_server & is_client[client])
    spans["flags"][rows[is_another]] |= SHARED


def _services(spans: Array, names: Sequence[Name]) -> Array:
    # By name, not by id, so that a new span id is the same under any numbering of the services.
    used, places = np.unique(spans["name"], return_inverse=True)
    return np.array([zlib.crc32(names[code][0].encode()) for code in used.tolist()])[places]


def separate_ids(spans: Array, traces: Array, names: Sequence[Name], ranks: Array) -> None:
    """Put each server beneath its client, give spans that share an id new ones, and move their children."""
    ids, parents, flags = spans["span_id"], spans["parent_id"], spans["flags"]
    is_kept, is_shared = flags & MERGED_AWAY == 0, flags & SHARED != 0
    clients = np.flatnonzero(is_kept & ~is_shared)
    is_server = is_kept & is_shared & (find_pairs((traces[clients], ids[clients]), (traces, ids)) != NONE)
    moves = is_server | (ranks > 0)
    if not moves.any():
        return
    services = _services(spans, names)
    salts = (2 * ranks + ~is_shared) << 32
    new_ids = np.where(moves, scramble(scramble(ids) ^ services ^ salts), ids)

    # `find_pairs` finds the last match, so servers come after clients, and the first of each side last.
    holders = np.flatnonzero(is_kept & (flags & TRACEVAE == 0))
    holders = holders[np.lexsort((-ranks[holders], is_server[holders]))]
    hosts = scramble(services) ^ (spans["endpoint"] & ~ENDPOINT_PARTS[-1])
    new_parents = parents.copy()
    # A child goes to the span on its own host, or else in its own service, or else to the first server.
    for key in (np.zeros_like(hosts), services, hosts):
        among = traces[holders], scramble(ids[holders]) ^ key[holders]
        found = find_pairs(among, (traces, scramble(parents) ^ key))
        is_found = (found != NONE) & (parents != 0)
        new_parents[is_found] = new_ids[holders[found[is_found]]]
    parents[:] = np.where(is_server, ids, new_parents)
    ids[:] = new_ids
