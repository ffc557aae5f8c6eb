"""From a request and a partition's files to a recipe: everything that decides a dataset."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tailrace.config.feed import Feed
from tailrace.config.settings import Layer, is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.listing import OPTIONS_FILE, Listing, is_unfinished
from tailrace.sdk.copies import without_compressed_copies
from tailrace.sdk.default_doubts import too_much_is_unread
from tailrace.sdk.errors import InputError, one_line
from tailrace.sdk.lazy import lazy
from tailrace.sdk.options import COMMON_OPTIONS, Options
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.storage.locations import FileInfo, Location, checksums, locate
from tailrace.sdk.yaml_files import read_mapping
from tailrace.store.ledger import Version
from tailrace.store.manifest import InputEntry, Recipe, digest

if TYPE_CHECKING:
    from tailrace.store.catalog import Catalog

    _Opener = Callable[[], Catalog]

#: Importing the catalog takes a quarter of a second.
new_catalog = lazy("tailrace.store.catalog:Catalog")

#: What a request can have beside its options.
SWITCHES = ("force", "reset_options", "refetch")
SET_MANUALLY = "options set manually"
KEPT_FROM_EARLIER = "options kept from an earlier run of this partition (reset_options forgets them)"

#: Hashing this much takes less time than opening the catalog, which remembers checksums.
_QUICKER_TO_HASH = 256 << 20
_NEVER_KEPT = COMMON_OPTIONS - {"accept"}


@dataclass(frozen=True)
class Request:
    """What to run. Path options in `options` are already absolute, or relative to the workspace."""

    partition: str
    input: Location | None = None
    force: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    reset_options: bool = False  #: Forget the options that earlier runs set manually.
    refetch: bool = False
    #: A schedule, a backfill or upkeep asks for the feed's own files. Such a run keeps a person's correction.
    is_automatic: bool = False
    origin: str = SET_MANUALLY  #: Where `options` came from, for messages.

    def __post_init__(self) -> None:
        check_partition(self.partition)

    @property
    def is_insistent(self) -> bool:
        """A person forces this one partition, which is the only way to bring back an erased one."""
        return self.force and not self.is_automatic


def name_for_input(workspace: Workspace, source: Location) -> str:
    """A partition name that is the same for the same input, and is never a date."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", source.name.partition(".")[0])[:40].strip("-")
    return "-".join(filter(None, ["input", stem, digest(workspace.portable(source))[:8]]))


def partition_options(
    workspace: Workspace, feed: Feed, listing: Listing, request: Request, latest: Version | None
) -> tuple[Options, dict[str, str], dict[str, Any]]:
    """A partition's options, where each came from, and those of them that later runs keep.

    The request's options override those that were set manually for the `latest` version.
    """
    if not (listing.has(OPTIONS_FILE) or request.options or (latest and latest.manual_options)):
        return *feed.options(), {}
    file = listing.source / OPTIONS_FILE
    layers = [Layer(read_mapping(file), str(file), listing.source)] if listing.has(OPTIONS_FILE) else []
    kept = {} if latest is None or request.reset_options else latest.manual_options
    # The pipeline's author may have removed an option since.
    kept = {key: value for key, value in kept.items() if key in feed.pipeline.options.model_fields}
    given = {key: value for key, value in request.options.items() if is_set(value)}
    layers += [Layer(kept, KEPT_FROM_EARLIER, workspace.home), Layer(given, request.origin, workspace.home)]
    options, sources = feed.options(layers)
    values = portable_values(workspace, options) if kept or given else {}
    return options, sources, {key: values[key] for key in kept | given if key not in _NEVER_KEPT}


def portable_values(workspace: Workspace, options: Options) -> dict[str, Any]:
    return options.model_dump() | {name: workspace.portable(locate(p)) for name, p in options.paths().items()}


def changed_options(feed: Feed, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The options that affect results and differ."""
    return [
        info.name
        for info in feed.pipeline.options.describe()
        if info.affects_results and old.get(info.name, info.default) != new.get(info.name, info.default)
    ]


class InputScan:
    """A partition's options and files, sorted into inputs, side inputs and the rest."""

    def __init__(
        self, workspace: Workspace, feed: Feed, listing: Listing, request: Request, latest: Version | None
    ) -> None:
        self._workspace, self._feed, self._listing, self._request = workspace, feed, listing, request
        self.options, self._sources, self.manual_options = partition_options(
            workspace, feed, listing, request, latest
        )

    def choices_for(self, version: Version) -> dict[str, Any]:
        """Manual options of a version that is not made again. Only those that change no result are new."""
        if not self.manual_options:
            return version.manual_options
        free = {info.name for info in self.options.describe() if not info.affects_results}
        return version.manual_options | {
            name: value for name, value in self.manual_options.items() if name in free
        }

    @cached_property
    def side_inputs(self) -> dict[str, list[FileInfo]]:
        return {name: _side_files(name, path) for name, path in self.options.paths().items()}

    @cached_property
    def _candidates(self) -> list[FileInfo]:
        taken = {str(file.path) for files in self.side_inputs.values() for file in files}
        return [file for file in self._listing.data if not taken or str(file.path) not in taken]

    @cached_property
    def _recognised(self) -> list[FileInfo]:
        recognises, is_named = self._feed.pipeline.recognises, self._listing.is_file
        return [f for f in self._candidates if is_named or (recognises(f.name) and not is_unfinished(f.name))]

    @cached_property
    def inputs(self) -> list[FileInfo]:
        return self._recognised if self._listing.sources else without_compressed_copies(self._recognised)

    @cached_property
    def unread(self) -> list[FileInfo]:
        """Another feed's dataset is expected to hold more than this feed reads."""
        names, near = {file.name for file in self._recognised}, self._listing.near_misses
        if near:  # A copy of an input is not missed.
            near = [f for f in near if len(without_compressed_copies([*self.inputs, f])) > len(self.inputs)]
        return [] if self._listing.sources else [*(f for f in self._candidates if f.name not in names), *near]

    def require_inputs(self) -> None:
        if not self.inputs:
            others = [*self._candidates, *self._listing.near_misses]
            found = one_line(", ".join(file.name for file in others[:5])) or "nothing else"
            cause = f"no input found: expected {self._feed.pipeline.expects.rstrip('.')}. It holds {found}."
            raise InputError(self._listing, cause)

    def recipe(self, previous: Recipe | None = None, open_catalog: _Opener | None = None) -> Recipe:
        """Hash the files whose size or time is not in `previous`, or all of them for a forced run."""
        self.require_inputs()
        feed, listing, portable = self._feed, self._listing, self._workspace.portable
        earlier = previous.all_inputs() if previous and not self._request.force else []
        known = {(entry.path, entry.size, entry.stamp): entry.sha256 for entry in earlier}
        if published := listing.published_checksums:
            known |= {(portable(f.path), f.size, f.stamp): published[f.name] for f in self.inputs}
        inputs = self._hashed(self.inputs, known, open_catalog)
        side_inputs = {
            name: self._hashed(files, known, open_catalog) for name, files in self.side_inputs.items()
        }
        options = portable_values(self._workspace, self.options)
        # Defaults are left out, so that a release that adds an option leaves datasets current.
        deciding = {
            info.name: options[info.name]
            for info in self.options.describe()
            if info.affects_results and not info.is_path and options[info.name] != info.default
        }
        contents: dict[str, Any] = {
            name: [(entry.name, entry.sha256) for entry in entries]
            for name, entries in [("", inputs), *side_inputs.items()]
        }
        # What raises a doubt decides the dataset too, or files that arrive unread would leave it green.
        if too_much_is_unread(feed.pipeline, self.inputs, self.unread):
            contents["/unread"] = [file.name for file in self.unread]
        if feed.gathers and listing.sources:
            contents["/sources"] = [[source.version for source in listing.sources], listing.missing_sources]
        version = feed.pipeline.logic_version
        logic = version if feed.pipeline.name == feed.name else [feed.pipeline.name, version]
        home = f"{self._workspace.home}/"
        return Recipe(
            pipeline=feed.pipeline.name,
            feed=feed.name,
            partition=self._request.partition,
            logic_version=version,
            source=portable(listing.source),
            source_set_by_hand=self._request.input is not None,
            inputs=inputs,
            side_inputs=side_inputs,
            not_recognised=[file.name for file in self.unread],
            not_recognised_sizes=[file.size for file in self.unread],
            sources=list(listing.sources),
            missing_sources=list(listing.missing_sources),
            options=options,
            options_set_by_hand=self.manual_options,
            option_sources={key: source.removeprefix(home) for key, source in self._sources.items()},
            fingerprint=digest([logic, deciding, contents]),
        )

    def _hashed(
        self, files: Sequence[FileInfo], known: dict[tuple[str, int, str], str], open_catalog: _Opener | None
    ) -> list[InputEntry]:
        by_key = {(self._workspace.portable(file.path), file.size, file.stamp): file for file in files}
        unknown = [key for key in by_key if key not in known]
        is_slow = sum(key[1] for key in unknown) > _QUICKER_TO_HASH or any("://" in key[0] for key in unknown)
        catalog: Catalog | None = None
        if unknown and (open_catalog or is_slow):
            catalog = open_catalog() if open_catalog else new_catalog(self._workspace)
        if catalog:
            known |= {} if self._request.force else catalog.checksums(unknown)
            unknown = [key for key in unknown if key not in known]
        hashed = dict(zip(unknown, checksums([by_key[key] for key in unknown]), strict=True))
        if catalog:
            catalog.remember_checksums(hashed)
        known |= hashed
        return [
            InputEntry(path=key[0], name=file.name, size=file.size, sha256=known[key], stamp=file.stamp)
            for key, file in by_key.items()
        ]


def _side_files(option: str, path: str) -> list[FileInfo]:
    files = Listing(locate(path)).data
    if not files:
        raise InputError(path, f"the {option} option names this, but there is no such file or folder.")
    return files
