"""The spans of a store, a dataset or raw exports, as batches of whole traces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array
from tailrace.sdk.direct import as_locations, direct_job, find_inputs
from tailrace.sdk.meter import Meter
from tailrace.sdk.notices import collecting_warnings
from tailrace.sdk.storage.locations import Location, PathLike, list_folders, read_range
from tailrace.sdk.threads import prefetched
from tailrace.traces.analysis.calls import Calls, Operations, link_calls
from tailrace.traces.datasets.days import dataset_root
from tailrace.traces.graphs.repair import repair_traces
from tailrace.traces.ids.vocabulary import MAX_NAMES, NameCodes
from tailrace.traces.layout import NORMAL, STORE_FILE, TEST_STORES, UNSPLIT, is_side_file, store_path
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import MERGED_AWAY, SpanBatch
from tailrace.traces.stages.chunks import Chunks, join_names
from tailrace.traces.stages.reading import read_files, reading_warnings
from tailrace.traces.stages.record_files import RecordFile
from tailrace.traces.store.spans_of import knows_all_spans, knows_errors, read_spans

Paths: TypeAlias = "PathLike | Sequence[PathLike]"

_SQLITE = b"SQLite format 3\0"


@dataclass
class Source:
    """Either some stores, or raw exports. Reading it may add to `warnings`."""

    places: list[Location]
    stores: list[Location]
    options: TraceOptions
    only_graphs: bool = False
    only_normal: bool = False  #: Leaves out the traces that are labelled as anomalies.
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return ", ".join(map(str, self.places))

    @property
    def knows_errors(self) -> bool:
        return all(map(knows_errors, self.stores))

    def calls(self, operations: Operations, meter: Meter) -> Iterator[Calls]:
        """At least one batch. New names are added to `operations`."""

        def numbered(batches: Iterator[SpanBatch]) -> Iterator[tuple[SpanBatch, Array, Array]]:
            names, codes = None, np.zeros(0, np.int64)
            for batch in batches:
                if batch.names is not names or len(batch.names) != len(codes):
                    names, codes = batch.names, operations.codes_of(batch.names)
                if len(operations.names) > 2 * MAX_NAMES:
                    raise InputError(
                        self, f"over {2 * MAX_NAMES:,} different operations are too many to compare."
                    )
                yield batch, codes, operations.services

        is_empty, threads = True, self.options.budget()[0]
        batches = numbered(self._read_stores() if self.stores else self._read_exports(meter))
        for calls in prefetched((link_calls(*batch) for batch in batches), threads):
            is_empty = False
            yield calls
        if is_empty:
            raise InputError(self, f"there are no {'normal ' * self.only_normal}traces here.")

    def _read_stores(self) -> Iterator[SpanBatch]:
        # Where a dataset has both kinds, the stores of labelled anomalies are left out of the normal traces.
        normal = [store for store in self.stores if store.parent.name not in TEST_STORES[1:]]
        for store in normal if self.only_normal and normal else self.stores:
            yield from read_spans(store, only_graphs=self.only_graphs)

    def _read_exports(self, meter: Meter) -> Iterator[SpanBatch]:
        from tailrace.traces.pipeline import PIPELINE

        found = find_inputs(PIPELINE, self.places)[0]
        has_labels = self.only_normal
        files = [f for f in found if not is_side_file(f.name) or (has_labels and "/" not in f.name)]
        span_files = [(index, UNSPLIT) for index, file in enumerate(files) if not is_side_file(file.name)]
        labels = self.options.labels if has_labels else None
        options = self.options.model_copy(update={"id_manager": None, "labels": labels})
        with direct_job(options, files, None, meter) as job:
            with collecting_warnings(job.paths_read()) as warnings:
                read = read_files(job, {"files": span_files})
            if not read["spans"]:
                raise InputError(
                    self, " ".join(["there are no spans here.", *reading_warnings([read], strays=False)])
                )
            self.warnings += [*warnings, *reading_warnings([read])]
            names, sources = join_names([RecordFile(job, read["index"])])
            chunks, codes = Chunks(job, sources), NameCodes(names)
            meter.start(chunks.span_count, "spans")
            for spans in map(chunks.gather, chunks.windows()):
                traces, _ = repair_traces(spans, names, codes.code_of, join_short_ids=options.join_short_ids)
                is_kept = spans["flags"] & MERGED_AWAY == 0
                if self.only_normal:
                    is_kept &= np.bincount(traces, spans["label"] != NORMAL)[traces] == 0
                if is_kept.any():
                    yield SpanBatch(spans if is_kept.all() else spans.compress(is_kept), names, 0)
                meter.advance(len(spans))


def open_sources(first: Paths, second: Paths, options: TraceOptions) -> list[Source]:
    """If one source has only the spans in its graphs, the other gives only those too, where it can."""
    sources = [_open(as_locations(paths), options) for paths in (first, second)]
    for partial in [source for source in sources if not all(map(knows_all_spans, source.stores))]:
        partial.warnings.append(
            f"{partial} was stored without the spans that were set aside, so only the graphs were used. "
            "To use all spans, convert them again or give the exports."
        )
        for source in sources:
            source.only_graphs = True
    return sources


def _open(places: list[Location], options: TraceOptions) -> Source:
    stores = [_stores_at(place) for place in places]
    if any(stores) and not all(stores):
        raise InputError(
            places[stores.index([])], "not a store or a dataset, as the others given with it are."
        )
    return Source(places, [store for listed in stores for store in listed], options)


def _stores_at(place: Location) -> list[Location]:
    if place.is_file():
        return [place] if read_range(place, 0, len(_SQLITE)) == _SQLITE else []
    if (place / STORE_FILE).is_file():
        return [place / STORE_FILE]
    root = dataset_root(place)
    files = (store_path(root, name) for name in sorted(list_folders(root / "processed")))
    return [file for file in files if file.is_file()]
