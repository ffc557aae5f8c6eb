"""Sort a run's files into pod lists and node lists, and give each pod list its nodes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tailrace.pods.manifests.simulator import CONFIG_SUFFIXES
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.file_names import is_stored_list
from tailrace.pods.readers.layouts import Layout
from tailrace.pods.readers.opening import ListFile, described_cluster, open_list
from tailrace.pods.readers.stored import StoredList, open_stored
from tailrace.sdk import InputError, Job, UsageError
from tailrace.sdk.contract import InputFile
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import Problems

_DATASET_FILES = ("manifest.json", "report.html")


class Inputs:
    """A job's lists, by position: its inputs, then any other nodes that an option gives."""

    def __init__(self, job: Job[PodsOptions]) -> None:
        stored = [file for file in job.inputs if is_stored_list(file.name)]
        # In a dataset, the other parquet files in a list's folder are results.
        folders = tuple(f"{file.path.parent}/" for file in stored)
        self._files = [
            file
            for file in job.inputs
            if not (str(file.path).startswith(folders) and file.name.endswith(".parquet"))
        ]
        self._options = job.options
        self._chosen_nodes = len(self._files) if job.options.cluster else None
        if nodes := side_input(job, "nodes"):
            places = [_identity(file.path) for file in self._files]
            self._chosen_nodes = [*places, _identity(nodes.path)].index(_identity(nodes.path))
            if self._chosen_nodes == len(places):
                self._files.append(nodes)
        self.sizes = [file.size for file in self._files] + [1] * bool(job.options.cluster)
        self._stored = self._add_stored(stored)
        self._mapped: Sequence[Layout] = []
        if column_map := side_input(job, "column_map"):
            from tailrace.pods.readers.column_map import read_column_map

            self._mapped = read_column_map(column_map.path)

    def _add_stored(self, files: Sequence[InputFile]) -> dict[int, StoredList]:
        sizes, stored = {str(file.path): file.size for file in files}, {}
        for joined in open_stored([file.path for file in files]):
            if joined.layout.kind == "pods" or self._chosen_nodes is None:
                stored[len(self.sizes)] = joined
                self.sizes.append(sum(sizes[str(part.path)] for part in joined.parts))
        return stored

    def open(self, position: int) -> ListFile:
        if position in self._stored:
            return self._stored[position]
        if position == len(self._files):
            return described_cluster(self._options.cluster)
        return open_list(self._files[position].path, self._mapped, self._options.encoding)

    def open_all(self) -> list[ListFile]:
        lists, problems = [], Problems()
        for position in range(len(self.sizes)):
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
        if isinstance(pods, StoredList):
            for position, stored in self._stored.items():
                if pods.node_list_path in (str(part.path) for part in stored.parts):
                    return position, []
        candidates = [i for i, file in enumerate(lists) if file.layout.kind == "nodes"]
        related = [i for i in candidates if lists[i].layout.family == pods.layout.family]
        if len(candidates) == 1 or len(related) == 1:
            return (related or candidates)[0], []
        if not candidates:
            return None, []
        if not related:
            return None, [f"no node list is of the {pods.layout.family} trace. The nodes option chooses one."]
        # The v2023 trace has two, and its published experiments use the one with only the GPU nodes.
        best, *others = sorted(related, key=lambda i: "gpu_node" not in lists[i].stem)
        if "gpu_node" not in lists[best].stem:
            names = " or ".join(shown(lists[i].stem) for i in (best, *others[:3]))
            raise InputError(pods.path, f"its nodes could be {names}. Choose one with the nodes option.")
        return best, [f"{lists[best].stem} was taken as the cluster. The nodes option chooses another."]


def side_input(job: Job[PodsOptions], name: str) -> InputFile | None:
    files = job.side_inputs.get(name)
    if files is not None and len(files) != 1:
        raise UsageError(f"the {name} option must name one file, not {len(files)}.")
    return files[0] if files else None


def _identity(path: Location) -> str:
    return os.path.realpath(path) if isinstance(path, Path) else str(path)


def _check_stems(lists: Sequence[ListFile]) -> None:
    # Letter case is ignored, because some file systems ignore it.
    taken: dict[str, ListFile] = {}
    for file in lists:
        stem = file.stem.casefold()
        if stem.startswith(".") or stem.endswith(CONFIG_SUFFIXES) or stem in _DATASET_FILES:
            raise InputError(file.path, f"its folder cannot be called {shown(file.stem)}. Rename the file.")
        if (other := taken.setdefault(stem, file)) is not file:
            cause = f"it would be written to the same folder as {other.path}. Rename one of them."
            raise InputError(file.path, cause)
