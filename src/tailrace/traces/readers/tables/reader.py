"""Tell a span table's layout by its header, and read it in batches."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.errors import printable, shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import Problems, Rows, TableFile, open_table
from tailrace.sdk.threads import map_ordered
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.tables import column_maps, tracevae
from tailrace.traces.readers.tables.mapped import convert_mapped
from tailrace.traces.spans import Name, SpanBatch

# One thread reads and one sorts, and they cannot keep more than these busy.
_MAX_CONVERTERS = 4
_MEMORY_PER_CONVERTER = 128 << 20
_SHOWN_COLUMNS = 40


def expected_columns(options: TraceOptions) -> list[str]:
    """Any of these names tells the header from titles above it."""
    mapped = column_maps.columns_of(options.column_map or {})
    return [*tracevae.COLUMNS, *mapped, *chain(*column_maps.USUAL_HEADERS.values())]


def read_table(
    path: Location,
    options: TraceOptions,
    *,
    labels: bool | None,
    is_dropped: Callable[[Name], bool],
    threads: int,
    piece: tuple[int, int] | None = None,
) -> Iterator[SpanBatch]:
    """`labels` says whether TraceVAE's label columns are needed, ignored, or (None) read if they are there.

    Database rows, and rows whose name `is_dropped`, are set aside later and so need not be valid.
    """
    given = options.column_map or {}
    table, problems = open_table(path, expected_columns(options), encoding=options.encoding), Problems()
    convert: Callable[[Rows], SpanBatch]
    if column_map := _choose_map(table, given):
        columns, convert = column_maps.columns_of(column_map), partial(convert_mapped, column_map)
    else:
        columns, convert = tracevae.columns_to_read(table, labels), tracevae.convert_tracevae

    def try_convert(rows: Rows) -> tuple[Rows, SpanBatch, bool]:
        faults = Problems(limit=1)
        batch = convert(replace(rows, problems=faults))
        return rows, batch, not faults.total

    workers = max(1, min(threads, _MAX_CONVERTERS, options.budget()[1] // _MEMORY_PER_CONVERTER))
    batches = table.batches(columns, problems=problems, threads=workers, piece=piece)
    for rows, batch, is_clean in map_ordered(try_convert, batches, workers, 1):
        if not is_clean:
            dropped = np.array([is_dropped(name) for name in batch.names])[batch.spans["name"]]
            if len(kept := rows.filter(~dropped & ~batch.spans["is_database"])):
                convert(kept)
        if not problems.total:
            yield batch
    problems.raise_if_any()


def _choose_map(table: TableFile, given: Mapping[str, str]) -> dict[str, str] | None:
    """None for TraceVAE's layout. The user's entries override those of a layout that is known."""
    absent = [column for column in column_maps.columns_of(given) if not table.has(column)]
    is_complete = not column_maps.missing_keys(given)
    if all(map(table.has, tracevae.COLUMNS)) and (absent or not is_complete):
        return None
    known = _known_map(table)
    if known and is_complete and not table.has(given["trace_id"]):
        return known  # The map is meant for other files among the inputs.
    if "end" in given:
        known.pop("duration", None)
    column_map = dict(given) if is_complete and not known else known | dict(given)
    if absent:
        raise _refusal(table, given, f"no column {', '.join(map(shown, absent))}, which column_map names")
    if missing := column_maps.missing_keys(column_map):
        if not given and table.has("traceIdLow"):
            table.require(tracevae.COLUMNS)
        cause = f"column_map lacks {', '.join(missing)}" if given else "not a known layout of spans"
        raise _refusal(table, given, cause)
    return column_map


def _known_map(table: TableFile) -> dict[str, str]:
    for name, layout in column_maps.KNOWN_LAYOUTS.items():
        column_map = {
            key: value for key, value in layout.items() if key not in column_maps.OPTIONAL or table.has(value)
        }
        mark = column_maps.MARKS.get(name)
        if all(map(table.has, column_maps.columns_of(column_map))) and (mark is None or table.has(mark)):
            return column_map
    return {}


def _refusal(table: TableFile, given: Mapping[str, str], cause: str) -> InputError:
    header = ", ".join(shown(column, 40) for column in table.columns[:_SHOWN_COLUMNS])
    start = printable(shlex.quote(column_maps.suggest_map(table.columns, given)))
    advice = (
        "Say what its columns hold with the option column_map. Start from this, and replace each ?:\n"
        f"  --column-map {start}\n"
        "A unit is s, ms, us or ns, and time_unit may also be date. ids is hex, decimal or text."
    )
    return InputError(table.path, f"{cause}. It has: {header}. {advice}", "header")
