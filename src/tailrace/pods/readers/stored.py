"""A list's checked rows, as a dataset keeps them for roll-ups.

They are stored after the window and the filters, and before `load` and `speedup`, which a roll-up applies to
all of them together.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import Batch, numbers, texts
from tailrace.pods.batches.parquet import write_parquet
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.amounts import MAX_PODS
from tailrace.pods.readers.file_names import STORED_SUFFIX
from tailrace.pods.readers.layouts import Layout
from tailrace.pods.readers.opening import ListFile
from tailrace.pods.readers.records import RecordTable
from tailrace.pods.readers.tally import Tally
from tailrace.sdk import InputError, Job
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import open_parquet
from tailrace.sdk.tables.rows import Source

FORMAT_VERSION = 1

_KEY = b"tailrace"
_LAYOUT_FIELDS = ("family", "kind", "columns", "units", "totals", "workers_are_nodes", "is_log")
_DATE = re.compile(r"[-_.]?(?<!\d)20\d\d(?:[-_.]?W?\d\d){1,2}(?:T\d\d)?(?!\d)")
_BATCH_ROWS = 32768


def store_rows(
    job: Job[PodsOptions], file: ListFile, batches: Iterable[Batch], node_list: str | None
) -> None:
    about = {
        "format_version": FORMAT_VERSION,
        "layout": {name: getattr(file.layout, name) for name in _LAYOUT_FIELDS},
        "epoch": job.options.epoch_seconds,
        "node_list": node_list,
    }

    def as_arrow(batch: Batch) -> pa.RecordBatch:
        columns = batch | {"name": batch.get("id", batch["name"])}
        kept = {name: columns[name] for name in sorted(columns) if name not in ("id", "line")}
        return pa.record_batch(kept, metadata={_KEY: json.dumps(about)})

    write_parquet(job.output / file.stem / f"{file.stem}{STORED_SUFFIX}", map(as_arrow, batches), threads=1)


@dataclass(frozen=True)
class _Part:
    path: Location
    about: Json
    schema: pa.Schema

    @property
    def stem(self) -> str:
        return self.path.name.removesuffix(STORED_SUFFIX)

    @property
    def layout(self) -> Layout:
        return Layout(required=[], **self.about["layout"])


@dataclass(frozen=True)
class StoredList(ListFile):
    """One list, put together from those of several datasets."""

    parts: Sequence[_Part] = ()  #: Oldest first.

    @property
    def node_list_path(self) -> str:
        """Where the nodes are that the newest part was given, if it had any."""
        newest = self.parts[-1]
        stem = newest.about["node_list"] or ""
        return str(newest.path.parent.parent / stem / f"{stem}{STORED_SUFFIX}")

    def batches(self, options: PodsOptions, tally: Tally) -> Iterator[Batch]:
        """Every batch has the columns of all parts."""
        tally.records_gpus = True  # Each source has settled that doubt.
        unused = () if options.pin else ("node_ip", "gpu_index")
        is_text = {
            f.name: f.type == pa.string() for part in self.parts for f in part.schema if f.name not in unused
        }
        for part in self.parts:
            for stored in _read(part):
                batch = {"line": np.arange(len(stored)) + tally.rows + 1}
                tally.rows += len(stored)
                if tally.rows > MAX_PODS:
                    raise InputError(
                        part.path, f"the roll-up has over {MAX_PODS:,} rows, the limit for one list."
                    )
                for name, column in zip(stored.schema.names, stored.columns, strict=True):
                    batch[name] = column if column.type == pa.string() else column.to_numpy()
                for name in {"created", "scheduled", "deleted"} & batch.keys():
                    batch[name] = batch[name] + (part.about["epoch"] - options.epoch_seconds)
                yield {
                    name: (texts if is_text.get(name) else numbers)(batch, name)
                    for name in ("line", *is_text)
                }


def _read(part: _Part) -> Iterator[pa.RecordBatch]:
    with open_parquet(part.path) as file:
        if not file.metadata.num_rows:
            yield pa.RecordBatch.from_pylist([], part.schema)
        yield from file.iter_batches(_BATCH_ROWS)


def open_stored(paths: Sequence[Location]) -> list[StoredList]:
    """Lists belong together if their names differ only by a date, or if no dataset has two of their kind."""
    parts = list(map(_open_part, paths))
    counts = Counter((str(part.path.parent.parent), part.layout.kind) for part in parts)
    kinds_with_several = {kind for (_, kind), count in counts.items() if count > 1}
    groups = defaultdict(list)
    for part in parts:
        kind = part.layout.kind
        groups[kind, _undated(part) if kind in kinds_with_several else ""].append(part)
    return [_joined(group) for group in groups.values()]


def _undated(part: _Part) -> str:
    return _DATE.sub("", part.stem).strip("-_.") or part.layout.kind


def _open_part(path: Location) -> _Part:
    with open_parquet(path) as file:
        schema = file.schema_arrow
    if _KEY not in (schema.metadata or {}):
        raise InputError(path, f"only Tailrace's own files may end in {STORED_SUFFIX}. Rename it.")
    about = json.loads(schema.metadata[_KEY])
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(path, f"its format version {about['format_version']} is too new. Upgrade Tailrace.")
    return _Part(path, about, schema)


def _joined(parts: list[_Part]) -> StoredList:
    newest = parts[-1]
    layout = newest.layout
    for part in parts:
        if (part.layout.family, part.layout.totals) != (layout.family, layout.totals):
            cause = f"its {part.layout.title} cannot be joined to the {layout.title} in {newest.path}."
            raise InputError(part.path, f"{cause} Give each layout a feed of its own.")
    table = RecordTable(Source(newest.path, "row"), [], list)
    return StoredList(_undated(newest), table, layout, "row", parts)
