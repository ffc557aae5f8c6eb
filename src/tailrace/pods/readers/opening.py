"""Tell a list's layout from its first lines."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tailrace.pods.readers.known_layouts import (
    DESCRIBED_NODES,
    KNOWN,
    PHILLY,
    SACCT,
    SACCT_AMOUNTS,
    SLURM,
    SLURM_NODES,
    SWF,
)
from tailrace.pods.readers.layouts import MAPPED, Layout
from tailrace.pods.readers.node_shapes import parse_shapes
from tailrace.pods.readers.records import Record, RecordTable
from tailrace.pods.readers.slurm.nodes import SINFO_COMMAND, is_node_listing, open_nodes
from tailrace.pods.readers.slurm.rows import open_unquoted, rejoin_cells
from tailrace.pods.readers.swf import is_swf, open_swf
from tailrace.sdk import InputError
from tailrace.sdk.compressed import without_compression
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.csv_layout import column_key
from tailrace.sdk.tables.files import TableFile, is_parquet, open_table
from tailrace.sdk.tables.rows import Source
from tailrace.sdk.text import open_utf8

DESCRIBED_STEM = "cluster"

_HEAD_BYTES = 8192
_SACCT_COMMAND = "sacct --parsable2 --format=JobID,State,Submit,Start,End,AllocTRES"
_SACCT_CELL = re.compile(r"\b(?:cpu=\d|\d+\.(?:batch|extern)\b)|\|(?:COMPLETED|FAILED|TIMEOUT|CANCELLED)\b")


@dataclass(frozen=True)
class ListFile:
    """A list whose layout is known. `stem` names its folder and its YAML file."""

    stem: str
    table: TableFile
    layout: Layout
    line_word: str = "line"  #: What its rows are called in messages.

    @property
    def path(self) -> Location:
        return self.table.path

    def misspelt_columns(self) -> list[str]:
        """A message for each unused column whose name is close to that of a missing one."""
        if self.layout.is_log:  # A program wrote its header.
            return []
        known = self.layout.column_names()
        used = self.table.require([name for name in known if self.table.has(name)])
        missing = [name for name in known if not self.table.has(name)]
        return [
            f"the column {shown(column)} is not read. Should it be {close[0]}?"
            for position, column in enumerate(self.table.columns)
            if position not in used and (close := difflib.get_close_matches(column.lower(), missing, 1, 0.75))
        ]

    def refuse_misread_totals(self) -> None:
        """Refuse a column map that takes what a known layout has for a job's total as each pod's amount."""
        known = _fitting(self.table, KNOWN)
        if not known:
            return
        totals = [known.columns[name] for name in known.totals if name in known.columns]
        if known.family == SLURM:
            totals += [*SACCT_AMOUNTS, "ReqMem", "AllocGRES"]
        for name in ("cpu", "memory", "gpus"):
            column = self.layout.columns.get(name, "")
            if name not in self.layout.totals and column_key(column) in map(column_key, totals):
                cause = (
                    f"this is a list of {known.family} jobs, whose {shown(column)} is a job's total. "
                    "The column map takes it to be for each pod. Leave the map out, since this layout is "
                    f"known, or give the map `workers` and `totals: [{name}]`."
                )
                raise InputError(self.path, cause, "header")


def open_list(path: Location, mapped: Sequence[Layout], encoding: str | None) -> ListFile:
    """The layouts of a column map count before the known ones."""
    stem, layouts = PurePosixPath(without_compression(path.name)).stem, [*mapped, *KNOWN]
    head, line_word = ("", "row") if is_parquet(path) else (_head(path, encoding), "line")
    if opening := re.match(r'\s*(?:(\[)\s*[{\]]|\{\s*")', head):
        return _open_json(path, stem, head, bool(opening[1]), encoding)
    if is_swf(head):
        return ListFile(stem, open_swf(path, encoding), SWF)
    expected = {name for layout in layouts for name in layout.required}
    unquoted = open_unquoted(path, head, encoding)
    table = unquoted or open_table(path, expected, encoding=encoding)
    if layout := _fitting(table, layouts):
        if layout.family == SLURM and not unquoted:
            table = open_table(path, expected, encoding=encoding, rejoin=rejoin_cells)
        file = ListFile(stem, table, layout, line_word)
        if layout.family == MAPPED:
            file.refuse_misread_totals()
        return file
    if is_node_listing(head):
        return ListFile(stem, open_nodes(path, encoding), SLURM_NODES)
    for layout in layouts:
        if head and _could_be_row_of(layout, table.columns):
            return ListFile(stem, open_table(path, encoding=encoding, header=layout.header), layout)
    raise InputError(path, _why_unknown(table, layouts, head), "header")


def _open_json(path: Location, stem: str, head: str, is_list: bool, encoding: str | None) -> ListFile:
    if not is_list and re.search(r'"jobs"\s*:\s*\[', head):
        from tailrace.pods.readers.slurm.json_jobs import open_json_jobs

        return ListFile(stem, open_json_jobs(path, encoding), SACCT[0], "job")
    if re.search(r'"(?:slurm|nodes|sinfo)"\s*:', head, re.IGNORECASE):
        cause = f"of Slurm's JSON, only that of sacct is read. For nodes, save the output of: {SINFO_COMMAND}"
        raise InputError(path, cause)
    from tailrace.pods.readers.philly import open_philly

    return ListFile(stem, open_philly(path, is_list, encoding), PHILLY, "job")


def described_cluster(descriptions: list[str]) -> ListFile:
    """The node list that the `cluster` option stands for."""
    shapes = parse_shapes(descriptions)
    digits = max(4, len(str(sum(shape.count for shape in shapes) - 1)))
    columns = list(DESCRIBED_NODES.columns.values())[:-1]  # A shape has one type of GPU.
    if shapes[0].memory_mib is None:
        columns[columns.index("memory")] = "unused"

    def records() -> Iterator[Record]:
        nodes = ((entry, shape) for entry, shape in enumerate(shapes, 1) for _ in range(shape.count))
        for number, (entry, shape) in enumerate(nodes):
            amounts = map(str, (shape.cores, shape.memory_mib, shape.gpus))
            yield entry, [f"node-{number:0{digits}}", *amounts, shape.model]

    table = RecordTable(Source(Path("the cluster option"), "shape"), columns, records)
    return ListFile(DESCRIBED_STEM, table, DESCRIBED_NODES, "shape")


def _head(path: Location, encoding: str | None) -> str:
    with open_utf8(path, encoding=encoding) as stream:
        return stream.read(_HEAD_BYTES).decode(errors="replace")


def _fitting(table: TableFile, layouts: Sequence[Layout]) -> Layout | None:
    return next((layout for layout in layouts if all(map(table.has, layout.required))), None)


def _could_be_row_of(layout: Layout, cells: Sequence[str]) -> bool:
    """In a file with no header row, what was taken for the header is a row of data."""
    width = len(layout.header)
    return (
        len(cells) >= width > 0
        and not any(cells[width:])
        and all(map(re.fullmatch, layout.typical_row, cells))
    )


def _why_unknown(table: TableFile, layouts: Sequence[Layout], head: str) -> str:
    def share_found(layout: Layout) -> float:
        return sum(map(table.has, layout.required)) / len(layout.required)

    closest = max((layout for layout in layouts if layout.family != SLURM), key=share_found)
    missing = ", ".join(shown(column) for column in closest.required if not table.has(column))
    if closest.family == MAPPED and closest.header:
        return f"its rows have {len(table.columns)} cells, and the column map's header {len(closest.header)}."
    if closest.family == MAPPED:
        return f"no column {missing}, which the column map names."
    if re.search(r"\bJobID.*\n-+ -", head):
        return f"sacct cuts long values off in this layout. Save the output of: {_SACCT_COMMAND}"
    if "JobID" in table.columns:
        return f"this looks like sacct's output, with no AllocTRES or NCPUS. Save that of: {_SACCT_COMMAND}"
    if sum(map(table.has, SACCT[0].column_names())) >= 3:
        return f"this looks like sacct's output, with no column JobID. Save that of: {_SACCT_COMMAND}"
    if _SACCT_CELL.search("|".join(table.columns)):
        return (
            f"this looks like sacct's output with no header line (--noheader). Save that of: {_SACCT_COMMAND}"
        )
    if share_found(closest) >= 0.5:
        cause = f"this looks like a list of {closest.title}, but it has no column {missing}"
    else:
        found = ", ".join(shown(column, 40) for column in table.columns[:12])
        cause = f"this is no pod list or node list that Tailrace knows. Its columns are {found}"
    return f"{cause}. For other column names, set the column_map option."
