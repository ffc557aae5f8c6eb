"""Sort a run's files into pod lists and node lists, and give each pod list its nodes."""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.layouts import PUBLISHED, Layout, recognise
from tailrace.sdk import InputError, Job, UsageError
from tailrace.sdk.contract import InputFile, shown
from tailrace.sdk.storage import Location
from tailrace.sdk.text import without_compression

if TYPE_CHECKING:
    from tailrace.sdk.tables import TableFile

CONFIG_SUFFIX = ".simon.yaml"

_DATASET_FILES = ("manifest.json", "report.html")


def is_list(name: str) -> bool:
    return without_compression(name).lower().endswith((".csv", ".tsv", ".parquet"))


@dataclass(frozen=True)
class ListFile:
    """A list whose header has been read. `stem` names its folder and its YAML file."""

    stem: str
    table: TableFile
    layout: Layout
    line_word: str  #: "line" in a CSV file, "row" in parquet.

    @property
    def path(self) -> Location:
        return self.table.path

    def misspelt_columns(self) -> list[str]:
        """A warning for each unused column whose name is close to that of a missing one."""
        known = self.layout.column_names()
        used = self.table.require([name for name in known if self.table.has(name)])
        missing = [name for name in known if not self.table.has(name)]
        return [
            f"the column {shown(column)} is not read. Should it be {close[0]}?"
            for position, column in enumerate(self.table.columns)
            if position not in used and (close := difflib.get_close_matches(column.lower(), missing, 1, 0.75))
        ]


class Inputs:
    """A job's lists, by position: its inputs, then the file of the `nodes` option if that is not one."""

    def __init__(self, job: Job[PodsOptions]) -> None:
        self.files = list(job.inputs)
        self._encoding = job.options.encoding
        self._chosen_nodes: int | None = None
        if nodes := _side_input(job, "nodes"):
            places = [_identity(file.path) for file in self.files]
            self._chosen_nodes = [*places, _identity(nodes.path)].index(_identity(nodes.path))
            if self._chosen_nodes == len(places):
                self.files.append(nodes)
        self._layouts: Sequence[Layout] = PUBLISHED
        if column_map := _side_input(job, "column_map"):
            from tailrace.pods.readers.column_map import read_column_map

            self._layouts = [*read_column_map(column_map.path), *PUBLISHED]

    def open(self, position: int) -> ListFile:
        from tailrace.sdk.tables import is_parquet, open_table

        path = self.files[position].path
        table = open_table(
            path, {name for layout in self._layouts for name in layout.required}, encoding=self._encoding
        )
        stem = PurePosixPath(without_compression(path.name)).stem
        return ListFile(stem, table, recognise(table, self._layouts), "row" if is_parquet(path) else "line")

    def open_all(self) -> list[ListFile]:
        from tailrace.sdk.tables import Problems

        lists, problems = [], Problems()
        for position in range(len(self.files)):
            try:
                lists.append(self.open(position))
            except InputError as error:
                problems.add(error)
        problems.raise_if_any()
        _check_stems(lists)
        return lists

    def nodes_for(self, pods: ListFile, lists: Sequence[ListFile]) -> tuple[int | None, list[str]]:
        """The position of a pod list's node list, and a warning if there was no clear choice."""
        if self._chosen_nodes is not None:
            if (chosen := lists[self._chosen_nodes]).layout.kind != "nodes":
                raise InputError(chosen.path, "the nodes option needs a node list, and this is a pod list.")
            return self._chosen_nodes, []
        candidates = [i for i, file in enumerate(lists) if file.layout.kind == "nodes"]
        related = [i for i in candidates if lists[i].layout.family == pods.layout.family]
        if len(candidates) == 1 or len(related) == 1:
            return (related or candidates)[0], []
        if not candidates:
            return None, []
        if not related:
            return None, [f"no node list is of the {pods.layout.family} trace. The nodes option chooses one."]
        # The v2023 trace has two, and its published experiments use the one with only the GPU nodes.
        best = min(related, key=lambda i: ("gpu_node" not in lists[i].stem, lists[i].stem))
        return best, [f"{lists[best].stem} was taken as the cluster. The nodes option chooses another."]


def _side_input(job: Job[PodsOptions], name: str) -> InputFile | None:
    files = job.side_inputs.get(name)
    if files is not None and len(files) != 1:
        raise UsageError(f"the {name} option must name one file, not {len(files)}.")
    return files[0] if files else None


def _identity(path: Location) -> str:
    return os.path.realpath(path) if isinstance(path, Path) else str(path)


def _check_stems(lists: Sequence[ListFile]) -> None:
    # Without regard to case, since some file systems have none.
    taken: dict[str, ListFile] = {}
    for file in lists:
        stem = file.stem.casefold()
        if stem.startswith(".") or stem.endswith(CONFIG_SUFFIX) or stem in _DATASET_FILES:
            raise InputError(file.path, f"its folder cannot be called {shown(file.stem)}. Rename the file.")
        if (other := taken.setdefault(stem, file)) is not file:
            cause = f"it would be written to the same folder as {other.path}. Rename one of them."
            raise InputError(file.path, cause)
