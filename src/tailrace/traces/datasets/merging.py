"""Join datasets into one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tailrace.sdk import InputError, Summary
from tailrace.sdk.arrays import Array, offsets_of, ranges, records
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.contract import Json
from tailrace.sdk.meter import Meter
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.atomic import atomic_folder
from tailrace.sdk.storage.locations import Location, list_folders
from tailrace.traces.datasets.profiles import latency_ranges, summarise
from tailrace.traces.graphs.forest import NODE_SPAN, Forest, SpanTrees, add_latencies, merge_trees
from tailrace.traces.ids.maps import IdMaps, Names, names_by_id
from tailrace.traces.ids.yaml_files import write_ranges
from tailrace.traces.layout import ALL_SPANS, ID_MANAGER, LATENCY_RANGES, STORES, TEST_STORES, store_path
from tailrace.traces.spans import MAX_DURATION
from tailrace.traces.store.database import Database
from tailrace.traces.store.forests import read_forests
from tailrace.traces.store.span_files import write_span_file
from tailrace.traces.store.spans_of import knows_all_spans, read_spans
from tailrace.traces.store.writer import write_store


@dataclass(frozen=True)
class _Source:
    root: Location
    #: What each of its service ids and operation ids becomes.
    services: Mapping[int, int]
    operations: Mapping[int, int]


def merge_roots(
    roots: Sequence[Location], scored: Location | None, output: Location, meter: Meter
) -> Summary:
    ids, sources, warnings = _join_ids([*roots, *([scored] if scored else [])])
    routes: dict[str, list[tuple[_Source, str]]] = {store: [] for store in STORES}
    left_out = 0
    for source in sources:
        stores = [store for store in STORES if store_path(source.root, store).is_file()]
        if not stores:
            raise InputError(source.root, "not a dataset: it has none of the five stores under processed/.")
        if others := sorted(set(list_folders(source.root / "processed")) - set(stores)):
            warnings.append(f"{source.root}: only the five usual stores are merged, not {', '.join(others)}.")
        for store in stores:
            if scored and source is sources[-1]:
                routes[store if store in TEST_STORES else "test"].append((source, store))
            elif scored and store in TEST_STORES:
                left_out += sum(len(forest.spans) for forest in _read(source, store))
            else:
                routes[store].append((source, store))
    meter.start(sum(map(len, routes.values())), "stores", "merge")
    with atomic_folder(output) as folder:
        profiles = {store: _write(folder, store, routes[store], ids, meter) for store in STORES}
        stored = sum(profile["spans"] for profile in profiles.values())
        if not stored:
            raise InputError(roots[0], "there is no graph to merge.")
        ids.write(folder / ID_MANAGER)
        write_ranges(folder / ID_MANAGER / LATENCY_RANGES, latency_ranges(profiles))
    summary = summarise(profiles, stored + left_out, {"test_graph_of_training_day": left_out})
    return replace(summary, warnings=[*warnings, *summary.warnings])


def _join_ids(roots: Sequence[Location]) -> tuple[IdMaps, list[_Source], list[str]]:
    """Ids that agree with those of the datasets before are kept. The others are renumbered by name."""
    maps = [IdMaps.read(root / ID_MANAGER) for root in roots]
    ids, disagreeing = maps[0], []
    for root, own in zip(roots, maps, strict=True):
        if joined := ids.joined(own):
            ids = joined
        else:
            disagreeing.append((root, own))
    for _, own in disagreeing:
        ids = ids.extended(own.services, own.operations)
    sources = [
        _Source(root, _mapping(own.services, ids.services), _mapping(own.operations, ids.operations))
        for root, own in zip(roots, maps, strict=True)
    ]
    note = "its ids differ from those of the datasets before it, so its graphs were renumbered by name."
    return ids, sources, [f"{root}: {note}" for root, _ in disagreeing]


def _mapping(old: Mapping[str, int], new: Mapping[str, int]) -> dict[int, int]:
    return {id_: new[name] for id_, name in names_by_id(old).items()}


def _write(folder: Path, store: str, route: list[tuple[_Source, str]], ids: IdMaps, meter: Meter) -> Json:
    def forests() -> Iterator[Forest]:
        for source, name in route:
            yield from _read(source, name)
            meter.advance()

    path = Path(str(store_path(folder, store)))
    path.parent.mkdir(parents=True)
    files = {
        file: knows_all_spans(file) for file in (store_path(source.root, name) for source, name in route)
    }
    batches = (batch for file, knows in files.items() for batch in read_spans(file, only_graphs=not knows))
    profile = write_store(path, store, forests(), Names(ids), available_threads(), Meter())
    write_span_file(path.with_name(ALL_SPANS), batches, only_graphs=not all(files.values()))
    return profile


def _read(source: _Source, store: str) -> Iterator[Forest]:
    with closing(Database(store_path(source.root, store))) as database:
        for forest in read_forests(database):
            if not (np.abs(forest.nodes["avg_latency"]) <= MAX_DURATION).all():
                raise InputError(database.file, "some latencies are not numbers. Convert its spans again.")
            try:
                services = _translate(forest.nodes["service"], source.services)
                operations = _translate(forest.nodes["operation"], source.operations)
            except KeyError as missing:
                cause = f"it uses the id {missing}, which the dataset's {ID_MANAGER} lacks."
                raise InputError(database.file, cause) from None
            same = (services == forest.nodes["service"]) & (operations == forest.nodes["operation"])
            yield forest if same.all() else _renumbered(forest, services, operations)


def _translate(ids: Array, mapping: Mapping[int, int]) -> Array:
    encoded = to_arrow(ids).dictionary_encode()
    return np.array([mapping[id_] for id_ in encoded.dictionary.to_pylist()])[to_numpy(encoded.indices)]


def _renumbered(forest: Forest, services: Array, operations: Array) -> Forest:
    """Siblings are stored in the order of their ids, so the old nodes are merged anew, like spans."""
    trees = SpanTrees(records(NODE_SPAN, len(services)), forest.parent_rows(), services, operations)
    graphs, counts = forest.graphs.copy(), forest.nodes["span_count"]
    nodes, members = merge_trees(trees, forest.node_bounds()[:-1], graphs, len(services))
    nodes["span_count"] = np.add.reduceat(counts[members], offsets_of(nodes["span_count"])[:-1])
    graphs["span_count"] = forest.graphs["span_count"]
    spans = forest.spans.take(ranges(offsets_of(counts)[members], counts[members]))
    add_latencies(nodes, np.ascontiguousarray(spans["duration"]))
    return Forest(graphs, nodes, spans)
