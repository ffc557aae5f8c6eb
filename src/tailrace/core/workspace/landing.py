"""What a partition's folder holds, whether it is complete, and the recipe that follows from it."""

from __future__ import annotations

import hashlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tailrace.core.compute.resources import available_threads
from tailrace.core.compute.threads import map_ordered
from tailrace.core.contract.options import RESOURCE_OPTIONS, Options, unknown_key
from tailrace.core.contract.partitions import as_day, check_partition
from tailrace.core.contract.pipeline import Pipeline
from tailrace.core.errors import InputError, UsageError
from tailrace.core.reading.yaml_files import read_mapping
from tailrace.core.storage.locations import (
    FileInfo,
    Location,
    absolute,
    checksum,
    file_info,
    is_hidden,
    list_files,
    list_folders,
    locate,
)
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.manifest import InputEntry, Recipe
from tailrace.core.workspace.settings import Layer, Settings, is_set

OPTIONS_FILE = "options.yaml"
_UPLOADING = (".tmp", ".part")


@dataclass(frozen=True)
class Request:
    """What to run. Path options in `options` are already absolute, or relative to the workspace."""

    partition: str
    input: Location | None = None
    force: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    reset_options: bool = False  #: Forget the options that earlier runs set by hand.

    def __post_init__(self) -> None:
        check_partition(self.partition)

    def source(self, workspace: Workspace, pipeline: str) -> Location:
        return self.input or workspace.landing / pipeline / self.partition


def name_for_input(workspace: Workspace, source: Location) -> str:
    """A partition name that is the same for the same input, and is never a date."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", source.name.partition(".")[0])[:40].strip("-")
    return "-".join(filter(None, ["input", stem, _digest(workspace.portable(source))[:8]]))


def landed_days(workspace: Workspace, pipeline: str) -> list[str]:
    return [name for name in list_folders(workspace.landing / pipeline) if as_day(name)]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Listing:
    """The files of a source, which is a folder or one file, at one moment."""

    def __init__(self, source: Location) -> None:
        self.source = source
        self.files = list_files(source)
        self.is_file = not self.files and source.is_file()
        if self.is_file:
            self.files = [file_info(source)]
        self.data = [
            f for f in self.files if self.is_file or not (is_hidden(f.name) or f.name == OPTIONS_FILE)
        ]

    def token(self) -> str:
        """Changes when any file does."""
        return _digest([(file.name, file.size, file.stamp) for file in self.files])

    def incomplete(self, settings: Settings) -> str | None:
        """Why more files are known to be coming, if they are."""
        for file in self.files:
            if any(part.lower().endswith(_UPLOADING) for part in file.name.split("/")):
                return f"{file.name} is still being written"
        if settings.require_success and not self.is_file and "_SUCCESS" not in (f.name for f in self.files):
            return "there is no _SUCCESS file yet"
        return None

    def unsettled(self, settings: Settings) -> str | None:
        """Why a DAG run should wait, if it should."""
        # A time far in the future is a wrong clock, not a file being written.
        fresh = [f.name for f in self.files if abs(time.time() - f.modified) < settings.quiet_seconds]
        recent = f"{fresh[0]} changed in the last {settings.quiet_seconds:g} s" if fresh else None
        return self.incomplete(settings) or recent


def hand_options(request: Request, previous: Recipe | None) -> dict[str, Any]:
    """Those of this request, over those that were set by hand for the published dataset."""
    kept = {} if previous is None or request.reset_options else previous.options_set_by_hand
    return {**kept, **{key: value for key, value in request.options.items() if is_set(value)}}


def check_keys(pipeline: Pipeline[Any], values: Mapping[str, Any], source: str) -> None:
    for key in values:
        if key not in pipeline.options.model_fields:
            raise UsageError(f"{source}: {unknown_key(key, pipeline.options.model_fields)}")


def merge_options(workspace: Workspace, pipeline: Pipeline[Any], layers: Sequence[Layer]) -> Options:
    """The workspace's options under `layers`; later ones win. Path options come out absolute."""
    known = {info.name: info for info in pipeline.options.describe()}
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for layer in [*workspace.option_layers[pipeline.name], *layers]:
        check_keys(pipeline, layer.values, layer.source)
        for key, value in layer.values.items():
            if is_set(value):
                is_path = known[key].is_path and isinstance(value, str)
                values[key] = str(absolute(locate(value, layer.base))) if is_path else value
                sources[key] = layer.source
    return pipeline.options.parse(values, sources)


def partition_options(
    workspace: Workspace, pipeline: Pipeline[Any], listing: Listing, by_hand: Mapping[str, Any]
) -> Options:
    files = [file.path for file in listing.files if file.name == OPTIONS_FILE and not listing.is_file]
    layers = [Layer(read_mapping(path), str(path), listing.source) for path in files]
    layers.append(Layer(dict(by_hand), "options set by hand", workspace.home))
    return merge_options(workspace, pipeline, layers)


class InputScan:
    """A partition's options and files, sorted into inputs, side inputs and the rest. Nothing is hashed."""

    def __init__(
        self, workspace: Workspace, pipeline: Pipeline[Any], listing: Listing, by_hand: Mapping[str, Any]
    ) -> None:
        self._workspace, self._pipeline, self._listing, self._by_hand = workspace, pipeline, listing, by_hand
        self.options = partition_options(workspace, pipeline, listing, by_hand)
        self.side_inputs = {name: _side_files(name, path) for name, path in self.options.paths().items()}
        taken = {str(file.path) for files in self.side_inputs.values() for file in files}
        candidates = [file for file in listing.data if str(file.path) not in taken]
        self.inputs = [file for file in candidates if listing.is_file or _is_input(pipeline, file.name)]
        self.not_recognised = sorted({file.name for file in candidates} - {file.name for file in self.inputs})

    def recipe(self, request: Request, previous: Recipe | None) -> Recipe:
        """Hash what has not been hashed before."""
        if not self.inputs:
            found = ", ".join(self.not_recognised[:5]) or "nothing else"
            cause = f"no input found: expected {self._pipeline.expects.rstrip('.')}. It holds {found}."
            raise InputError(self._listing.source, cause)
        inputs = self._hashed(self.inputs, previous)
        side_inputs = {name: self._hashed(files, previous) for name, files in self.side_inputs.items()}
        options = self.options.model_dump()
        options |= {name: self._workspace.portable(locate(p)) for name, p in self.options.paths().items()}
        # Defaults are left out, so that a release that adds an option leaves datasets current.
        deciding = {
            info.name: options[info.name]
            for info in self.options.describe()
            if info.affects_results and not info.is_path and options[info.name] != info.default
        }
        contents = {
            name: [(entry.name, entry.sha256) for entry in entries]
            for name, entries in [("", inputs), *side_inputs.items()]
        }
        return Recipe(
            pipeline=self._pipeline.name,
            partition=request.partition,
            logic_version=self._pipeline.logic_version,
            source=self._workspace.portable(self._listing.source),
            source_set_by_hand=request.input is not None,
            inputs=inputs,
            side_inputs=side_inputs,
            not_recognised=self.not_recognised,
            options=options,
            options_set_by_hand={key: options[key] for key in self._by_hand if key not in RESOURCE_OPTIONS},
            fingerprint=_digest([self._pipeline.logic_version, deciding, contents]),
        )

    def _hashed(self, files: Sequence[FileInfo], previous: Recipe | None) -> list[InputEntry]:
        keys = [(self._workspace.portable(file.path), file.size, file.stamp) for file in files]
        known = {(e.path, e.size, e.stamp): e.sha256 for e in previous.all_inputs()} if previous else {}
        if unknown := [key for key in keys if key not in known]:
            known |= self._workspace.catalog.checksums(unknown)
        if unknown := [key for key in keys if key not in known]:
            paths = [self._workspace.resolve(path) for path, _, _ in unknown]
            hashed = dict(zip(unknown, map_ordered(checksum, paths, available_threads()), strict=True))
            self._workspace.catalog.remember_checksums(hashed)
            known |= hashed
        return [
            InputEntry(path=key[0], name=file.name, size=file.size, sha256=known[key], stamp=file.stamp)
            for file, key in zip(files, keys, strict=True)
        ]


def _is_input(pipeline: Pipeline[Any], name: str) -> bool:
    return not name.lower().endswith(_UPLOADING) and pipeline.recognises(name)


def _side_files(option: str, path: str) -> list[FileInfo]:
    files = Listing(locate(path)).data
    if not files:
        raise InputError(path, f"the {option} option names this, but there is no such file or folder.")
    return files


def what_changed(old: Recipe, new: Recipe) -> str:
    """Why a dataset is stale, in a few words."""
    if old.logic_version != new.logic_version:
        return "the pipeline's logic changed"
    before, after = ({entry.name: entry.sha256 for entry in recipe.all_inputs()} for recipe in (old, new))
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            return f"{name} {'is new' if name not in before else 'changed' if name in after else 'is gone'}"
    changed = [k for k, v in new.options.items() if v != old.options.get(k, v) and k not in RESOURCE_OPTIONS]
    return f"options changed: {', '.join(changed)}"
