"""The spans of a store, a dataset or raw exports, as batches of whole traces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array
from tailrace.sdk.direct import as_locations, direct_job, find_inputs
from tailrace.sdk.doubts import require_accepted
from tailrace.sdk.meter import Meter
from tailrace.sdk.notices import collecting_warnings
from tailrace.sdk.storage.locations import Location, PathLike, list_folders, read_range
from tailrace.sdk.threads import prefetched
from tailrace.traces.analysis.bursts import Window
from tailrace.traces.analysis.calls import Calls, Operations
from tailrace.traces.analysis.incidents import traces_in
from tailrace.traces.datasets.days import dataset_root
from tailrace.traces.graphs.repair import repair_traces
from tailrace.traces.ids.vocabulary import MAX_NAMES, NameCodes
from tailrace.traces.layout import NORMAL, STORE_FILE, UNSPLIT, is_side_file, store_path
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.templates import fold_names
from tailrace.traces.spans import FAILED, MERGED_AWAY, Name, SpanBatch, number_traces
from tailrace.traces.stages.chunks import Chunks, join_names
from tailrace.traces.stages.reading import Gaps, read_files
from tailrace.traces.stages.record_files import RecordFile
from tailrace.traces.store.spans_of import header_of, knows_errors, read_spans

Paths: TypeAlias = "PathLike | Sequence[PathLike]"

_SQLITE = b"SQLite format 3\0"


@dataclass
class Source:
    """Either some stores, or raw exports. It can be read more than once, which may add to `warnings`."""

    places: list[Location]
    stores: list[Location]
    options: TraceOptions
    meter: Meter
    resources: ExitStack
    only_graphs: bool = False
    only_normal: bool = False  #: Leaves out the traces that are labelled as anomalies, or have failed.
    folds_stored_names: bool = False
    window: Window | None = None
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return ", ".join(map(str, self.places))

    @property
    def knows_errors(self) -> bool:
        return all(map(knows_errors, self.stores))

    def calls(self, operations: Operations) -> Iterator[Calls]:
        """At least one batch. New names are added to `operations`."""

        def link(batch: SpanBatch) -> Calls:
            if len(operations.names) > 2 * MAX_NAMES - len(batch.names):
                raise InputError(
                    self, f"over {2 * MAX_NAMES:,} different operations are too many to compare."
                )
            return operations.link(batch)

        is_empty = True
        for calls in prefetched(map(link, self._chosen_batches()), self.options.budget()[0]):
            is_empty = False
            yield calls
        if is_empty and self.window:
            raise InputError(
                self, "no trace starts in the window. Times are in UTC, unless they have a zone."
            )
        if is_empty:
            raise InputError(self, f"there are no {'normal ' if self.only_normal else ''}traces here.")

    def batches(self) -> Iterator[SpanBatch]:
        return prefetched(self._chosen_batches(), self.options.budget()[0])

    def _chosen_batches(self) -> Iterator[SpanBatch]:
        for batch in self._read_stores() if self.stores else self._read_exports():
            if self.only_normal:
                batch = replace(batch, spans=self._normal_spans(batch.spans))
            if self.window:
                (batch,) = traces_in(batch, [self.window.holds])
            if len(batch.spans):
                yield batch

    def _normal_spans(self, spans: Array) -> Array:
        # A store of labelled anomalies that is named alone is what the user means by normal.
        is_odd = (spans["label"] != NORMAL) & (len(self.stores) != 1)
        is_odd |= (spans["flags"] & FAILED != 0) & (self.options.failed_traces == "drop")
        traces, _ = number_traces(spans)
        return spans.compress(np.bincount(traces, is_odd)[traces] == 0)

    def _read_stores(self) -> Iterator[SpanBatch]:
        for store in self.stores:
            batches = read_spans(store, only_graphs=self.only_graphs)
            yield from map(fold_names, batches) if self.folds_stored_names else batches

    @cached_property
    def _sorted_exports(self) -> tuple[Chunks, list[Name]]:
        from tailrace.traces.pipeline import PIPELINE

        found = find_inputs(PIPELINE, self.places)[0]
        has_labels = self.only_normal
        files = [f for f in found if not is_side_file(f.name) or (has_labels and "/" not in f.name)]
        span_files = [(index, UNSPLIT) for index, file in enumerate(files) if not is_side_file(file.name)]
        labels = self.options.labels if has_labels else None
        options = self.options.model_copy(update={"id_manager": None, "labels": labels})
        job = self.resources.enter_context(direct_job(options, files, None, self.meter))
        with collecting_warnings(job.paths_read()) as warnings:
            read = read_files(job, {"files": span_files})
        gaps = Gaps([read])
        if not read["spans"]:
            raise InputError(self, f"there are no spans here. {gaps.server_errors()}".strip())
        self.warnings += [*warnings, *gaps.warnings(), *require_accepted(gaps.doubts(), options.accept)]
        names, sources = join_names([RecordFile(job, read["index"])])
        return Chunks(job, sources), names

    def _read_exports(self) -> Iterator[SpanBatch]:
        chunks, names = self._sorted_exports
        codes = NameCodes(names)
        self.meter.start(chunks.span_count, "spans")
        for spans in map(chunks.gather, chunks.windows()):
            repair_traces(spans, names, codes.code_of, join_short_ids=self.options.join_short_ids)
            is_kept = spans["flags"] & MERGED_AWAY == 0
            yield SpanBatch(spans if is_kept.all() else spans.compress(is_kept), names, 0)
            self.meter.advance(len(spans))


@contextmanager
def open_sources(first: Paths, second: Paths, options: TraceOptions, meter: Meter) -> Iterator[list[Source]]:
    """If one source has only the spans in its graphs, the other gives only those too, where it can."""
    with ExitStack() as resources:
        places = [as_locations(paths) for paths in (first, second)]
        sources = [Source(own, _stores_among(own), options, meter, resources) for own in places]
        headers = [(source, header_of(store)) for source in sources for store in source.stores]
        partial = {str(source): source for source, header in headers if header.only_graphs}
        has_literal_names = any(header.made_with["operation_names"] == "literal" for _, header in headers)
        for source in sources:
            source.only_graphs = bool(partial)
            source.folds_stored_names = has_literal_names and options.operation_names == "templates"
        for source in partial.values():
            source.warnings.append(
                f"{source} was stored without the spans that were set aside, so only the graphs were used. "
                "To use all spans, convert them again or give the exports."
            )
        yield sources


def _stores_among(places: list[Location]) -> list[Location]:
    stores = [_stores_at(place) for place in places]
    if any(stores) and not all(stores):
        raise InputError(
            places[stores.index([])], "not a store or a dataset, as the others given with it are."
        )
    return [store for listed in stores for store in listed]


def _stores_at(place: Location) -> list[Location]:
    if place.is_file():
        return [place] if read_range(place, 0, len(_SQLITE)) == _SQLITE else []
    if (place / STORE_FILE).is_file():
        return [place / STORE_FILE]
    root = dataset_root(place)
    files = (store_path(root, name) for name in sorted(list_folders(root / "processed")))
    return [file for file in files if file.is_file()]
