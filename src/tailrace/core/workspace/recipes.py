"""From a request and a partition's files to a recipe: everything that decides a dataset."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.manifest import DamagedDataset, InputEntry, Recipe
from tailrace.core.workspace.publishing import Dataset
from tailrace.core.workspace.settings import Layer, is_set
from tailrace.core.workspace.sources import OPTIONS_FILE, UPLOADING, Listing, digest
from tailrace.sdk.errors import InputError, UsageError, one_line
from tailrace.sdk.lazy import lazy
from tailrace.sdk.options import COMMON_OPTIONS, Options, unknown_key
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.locations import FileInfo, Location, absolute, checksum, locate
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.yaml_files import read_mapping

if TYPE_CHECKING:
    from tailrace.core.workspace.catalog import Catalog

SET_BY_HAND = "options set by hand"
KEPT_FROM_EARLIER = "options kept from an earlier run of this partition (reset_options forgets them)"

#: Hashing this much takes less time than opening the catalog, which remembers checksums.
_QUICKER_TO_HASH = 64 << 20
_SMALL_FILE = 1 << 16


@dataclass(frozen=True)
class Request:
    """What to run. Path options in `options` are already absolute, or relative to the workspace."""

    partition: str
    input: Location | None = None
    force: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    reset_options: bool = False  #: Forget the options that earlier runs set by hand.
    refetch: bool = False
    #: A schedule, a backfill or upkeep asks for the feed's own files. Such a run keeps a person's correction.
    is_automatic: bool = False
    origin: str = SET_BY_HAND  #: Where `options` came from, for messages.

    def __post_init__(self) -> None:
        check_partition(self.partition)


def name_for_input(workspace: Workspace, source: Location) -> str:
    """A partition name that is the same for the same input, and is never a date."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", source.name.partition(".")[0])[:40].strip("-")
    return "-".join(filter(None, ["input", stem, digest(workspace.portable(source))[:8]]))


def check_keys(feed: Feed, values: Mapping[str, Any], source: str) -> None:
    for key in values:
        if key not in feed.pipeline.options.model_fields:
            raise UsageError(f"{source}: {unknown_key(key, feed.pipeline.options.model_fields)}")


def merge_options(feed: Feed, layers: Sequence[Layer] = ()) -> tuple[Options, dict[str, str]]:
    """The feed's options, overridden by `layers` in order, and where each one that is set came from."""
    paths = {info.name for info in feed.pipeline.options.describe() if info.is_path}
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for layer in [*feed.option_layers, *layers]:
        check_keys(feed, layer.values, layer.source)
        for key, value in layer.values.items():
            if is_set(value):
                is_path = key in paths and isinstance(value, str)
                values[key] = str(absolute(locate(value, layer.base))) if is_path else value
                sources[key] = layer.source
    return feed.pipeline.options.parse(values, sources), sources


class InputScan:
    """A partition's options and files, sorted into inputs, side inputs and the rest.

    Options from the request override those that were set by hand for the `previous` dataset.
    """

    def __init__(
        self, workspace: Workspace, feed: Feed, listing: Listing, request: Request, previous: Recipe | None
    ) -> None:
        self._workspace, self._feed, self._listing = workspace, feed, listing
        self._request, self._previous = request, previous
        self.options, self._sources, self._by_hand = partition_options(
            workspace, feed, listing, request, previous
        )
        self.side_inputs = {name: _side_files(name, path) for name, path in self.options.paths().items()}
        taken = {str(file.path) for files in self.side_inputs.values() for file in files}
        candidates = [file for file in listing.data if not taken or str(file.path) not in taken]
        self.inputs = [file for file in candidates if listing.is_file or _is_input(feed, file.name)]
        self._left_out = sorted({file.name for file in candidates} - {file.name for file in self.inputs})

    @property
    def not_recognised(self) -> list[str]:
        """Another feed's dataset is expected to hold more than this feed reads."""
        return self._left_out if self._listing.published_checksums is None else []

    def require_inputs(self) -> None:
        if not self.inputs:
            found = one_line(", ".join(self._left_out[:5])) or "nothing else"
            cause = f"no input found: expected {self._feed.pipeline.expects.rstrip('.')}. It holds {found}."
            raise InputError(self._listing, cause)

    def recipe(self, catalog: Catalog | None = None) -> Recipe:
        """Hash the files whose size or time is new, or all of them for a forced run."""
        self.require_inputs()
        pipeline, portable = self._feed.pipeline, self._workspace.portable
        inputs = self._hashed(self.inputs, catalog)
        self._check_published_checksums(inputs)
        side_inputs = {name: self._hashed(files, catalog) for name, files in self.side_inputs.items()}
        options = self.options.model_dump()
        options |= {name: portable(locate(path)) for name, path in self.options.paths().items()}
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
        logic = (
            pipeline.logic_version
            if pipeline.name == self._feed.name
            else [pipeline.name, pipeline.logic_version]
        )
        home = f"{self._workspace.home}/"
        return Recipe(
            pipeline=pipeline.name,
            feed=self._feed.name,
            partition=self._request.partition,
            logic_version=pipeline.logic_version,
            source=portable(self._listing.source),
            source_set_by_hand=self._request.input is not None,
            inputs=inputs,
            side_inputs=side_inputs,
            not_recognised=self.not_recognised,
            options=options,
            options_set_by_hand={key: options[key] for key in self._by_hand if key not in COMMON_OPTIONS},
            option_sources={key: source.removeprefix(home) for key, source in self._sources.items()},
            fingerprint=digest([logic, deciding, contents]),
        )

    def _check_published_checksums(self, inputs: Sequence[InputEntry]) -> None:
        expected = self._listing.published_checksums or {}
        if damaged := [
            entry.name for entry in inputs if expected.get(entry.name, entry.sha256) != entry.sha256
        ]:
            raise DamagedDataset(self._listing.source, [f"{name}: the checksum differs" for name in damaged])

    def _hashed(self, files: Sequence[FileInfo], catalog: Catalog | None) -> list[InputEntry]:
        by_key = {(self._workspace.portable(file.path), file.size, file.stamp): file for file in files}
        earlier = self._previous.all_inputs() if self._previous and not self._request.force else []
        known = {(entry.path, entry.size, entry.stamp): entry.sha256 for entry in earlier}
        unknown = [key for key in by_key if key not in known]
        if sum(size for _, size, _ in unknown) > _QUICKER_TO_HASH or any("://" in key[0] for key in unknown):
            catalog = catalog or lazy("tailrace.core.workspace.catalog:Catalog")(self._workspace)
        if catalog and unknown:
            known |= {} if self._request.force else catalog.checksums(unknown)
            unknown = [key for key in unknown if key not in known]
        # Threads cost more than they save on small local files.
        is_worth_threads = any(size > _SMALL_FILE or "://" in path for path, size, _ in unknown)
        paths = (by_key[key].path for key in unknown)
        checksums = map_ordered(checksum, paths, available_threads() if is_worth_threads else 1)
        hashed = dict(zip(unknown, checksums, strict=True))
        if catalog:
            catalog.remember_checksums(hashed)
        known |= hashed
        return [
            InputEntry(path=key[0], name=file.name, size=file.size, sha256=known[key], stamp=file.stamp)
            for key, file in by_key.items()
        ]


def partition_options(
    workspace: Workspace, feed: Feed, listing: Listing, request: Request, previous: Recipe | None
) -> tuple[Options, dict[str, str], list[str]]:
    """A partition's options, where each came from, and the names of those that were set by hand."""
    file = listing.source / OPTIONS_FILE
    layers = [Layer(read_mapping(file), str(file), listing.source)] if listing.has(OPTIONS_FILE) else []
    kept = {} if previous is None or request.reset_options else previous.options_set_by_hand
    # The pipeline's author may have removed an option since.
    kept = {key: value for key, value in kept.items() if key in feed.pipeline.options.model_fields}
    given = {key: value for key, value in request.options.items() if is_set(value)}
    layers += [Layer(kept, KEPT_FROM_EARLIER, workspace.home), Layer(given, request.origin, workspace.home)]
    return *merge_options(feed, layers), list(kept | given)


def _is_input(feed: Feed, name: str) -> bool:
    return not name.lower().endswith(UPLOADING) and feed.pipeline.recognises(name)


def _side_files(option: str, path: str) -> list[FileInfo]:
    files = Listing(locate(path)).data
    if not files:
        raise InputError(path, f"the {option} option names this, but there is no such file or folder.")
    return files


def input_digests(recipe: Recipe) -> tuple[str, str, str]:
    """Digests of the inputs' content: alone, with the names of the path options, and with their files too."""
    own = [(entry.name, entry.sha256) for entry in recipe.inputs]
    side = {name: [entry.sha256 for entry in entries] for name, entries in recipe.side_inputs.items()}
    return digest(own), digest([own, sorted(side), "names"]), digest([own, side])


def has_inputs_among(recipe: Recipe, digests: Collection[str]) -> bool:
    """A changed side input counts as new input. One that only comes or goes is a change of options."""
    alone, with_names, with_files = (found in digests for found in input_digests(recipe))
    return alone and (with_files or not with_names)


def why_stale(workspace: Workspace, feed: Feed, dataset: Dataset, new: Recipe) -> str | None:
    """Why a dataset is not what a run would make now, in a few words. None if it is."""
    old, outdated = dataset.manifest, feed.pipeline.outdated
    if old.fingerprint == new.fingerprint:
        if outdated is None or old.format_version > 1:
            return None
        return outdated(old.model_dump() | {"folder": dataset.folder, "home": workspace.home})
    if (old.pipeline, old.logic_version) != (new.pipeline, new.logic_version):
        return "the pipeline's logic changed"
    before, after = ({entry.name: entry.sha256 for entry in recipe.all_inputs()} for recipe in (old, new))
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            change = "is new" if name not in before else "changed" if name in after else "is gone"
            change = "was not read before, and can be now" if name in old.not_recognised else change
            return f"{one_line(name)} {change}"
    described = feed.pipeline.options.describe()
    changed = [
        i.name
        for i in described
        if i.affects_results and new.options[i.name] != old.options.get(i.name, i.default)
    ]
    return f"options changed: {', '.join(changed)}" if changed else "an option's default changed"
