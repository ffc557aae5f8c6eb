"""The pipeline contract. `docs/sdk.md` shows how to write one."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.limits import Limit
from tailrace.sdk.meter import Meter
from tailrace.sdk.options import Options
from tailrace.sdk.storage.locations import FileInfo, Location, checksum, file_info
from tailrace.sdk.summary import Section, Summary, Table

OptionsT = TypeVar("OptionsT", bound=Options)
T = TypeVar("T")

Json: TypeAlias = dict[str, Any]
#: The results of the stages so far, by stage name, in shard order.
Results: TypeAlias = Mapping[str, Sequence[Json]]

MAX_SHARDS = 1024
#: The files that Tailrace adds to every dataset.
RESERVED_OUTPUTS = ("manifest.json", "report.html")


class InputChanged(TailraceError):
    def __init__(self, file: object, how: str = "changed", advice: str = "Run it again.") -> None:
        super().__init__(f"{one_line(file)}: {how} during the run, so nothing was published. {advice}")


@dataclass(frozen=True)
class InputFile(FileInfo):
    """An input. `name` is relative to the partition; `checksum` is empty in a direct command."""

    checksum: str = ""

    def check_unchanged(self) -> None:
        """Raise if the file's size or time is no longer what the run started with."""
        try:
            now = file_info(self.path)
        except FileNotFoundError:
            raise InputChanged(self.path, "was removed") from None
        if (now.size, now.stamp) != (self.size, self.stamp):
            raise InputChanged(self.path)

    def check_content(self, sha256: str | None = None) -> None:
        """Call this before caching anything under the checksum. A file can change and keep its size and time.

        Pass the SHA-256 of the bytes that were read, if it is known. Otherwise the file is read again.
        """
        if self.checksum and (sha256 or checksum(self.path)) != self.checksum:
            advice = "If it kept its size and time, only a forced run hashes it again. Run it with --force."
            raise InputChanged(self.path, "changed before or", advice)


@dataclass(frozen=True)
class SourceDataset:
    """A published dataset that a feed with `after` reads."""

    feed: str
    partition: str
    folder: Location
    manifest: Json
    made_from: Sequence[InputFile] = ()  #: Its own inputs, which may have been archived since.


@dataclass(frozen=True)
class Job(Generic[OptionsT]):
    """What a stage is given. All locations but `scratch` may be URLs, shared by workers on other machines.

    Shard arguments and results name files relative to `work` or `output`, never by whole path.
    """

    options: OptionsT  #: Path options hold an absolute path or a URL, ready for `locate`.
    partition: str  #: Empty in a direct command.
    inputs: Sequence[InputFile]  #: The files that the pipeline recognised, in a fixed order.
    side_inputs: Mapping[str, Sequence[InputFile]]  #: The files of each path option that is set.
    work: Location  #: Files between stages. Removed on publishing.
    output: Location  #: The dataset being built.
    cache: Location | None  #: This pipeline's files that can be made again. None in a direct command.
    state: Location | None  #: This pipeline's files that cannot. None in a direct command.
    scratch: Path  #: A private local folder, removed when the step ends.
    threads: int
    memory: int
    meter: Meter = field(default_factory=Meter)
    published: Location | None = None  #: Where this feed's datasets lie. None in a direct command.
    unread: Sequence[FileInfo] = ()  #: The files among the inputs that the pipeline did not recognise.
    sources: Sequence[SourceDataset] = ()  #: With `after`, the datasets that hold the inputs, oldest first.
    bounds: tuple[datetime, datetime] | None = None  #: The partition's start and end, if it is a period.

    def paths_read(self) -> set[str]:
        """The paths of the inputs and the side inputs."""
        return {str(file.path) for files in (self.inputs, *self.side_inputs.values()) for file in files}

    def shard_count(self, size: int, size_per_shard: int) -> int:
        """How many shards to plan for `size` units of work, unless the `shards` option says."""
        return self.options.shards or max(1, min(MAX_SHARDS, math.ceil(size / size_per_shard)))


@dataclass(frozen=True)
class Stage(Generic[OptionsT]):
    """`plan` is quick and returns the shards, perhaps none. `run` does one, and is safe to run twice.

    A shard that runs again may have other threads and memory than the one before it.
    """

    name: str
    plan: Callable[[Job[OptionsT], Results], Sequence[Json]]
    run: Callable[[Job[OptionsT], Json], Json]
    if_empty: str = ""  #: What progress views say if it has no shards, such as "from the cache".
    weight: float = 1  #: Its usual time beside the other stages', for the progress of a feed's first run.


@dataclass(frozen=True)
class Verdict:
    """How a day differs from an earlier one, as shown on its page. All of it must be JSON."""

    message: str
    figures: Mapping[str, int | float] = field(default_factory=dict)  #: The one named `drift` is for checks.
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class Check(Generic[OptionsT]):
    """Compares a dataset with the last good day's. Its verdict is no part of the dataset.

    `run` gets the options, the dataset's folder, and that earlier day's name and folder.
    """

    name: str
    run: Callable[[OptionsT, Location, tuple[str, Location]], Verdict]


@dataclass(frozen=True, kw_only=True)
class Pipeline(Generic[OptionsT]):
    """Stages that turn a partition's files into a dataset. Airflow imports it often, so keep that light."""

    name: str
    description: str = ""
    #: Change it when the same inputs and options would give another result. Datasets then go stale.
    version: int | str | None = None
    #: The number that manifests record. It follows from `version`, or else from the pipeline's source.
    logic_version: int = 0
    #: The installed distributions that a user's pipeline imports, with their versions, for the manifest.
    distributions: Mapping[str, str] = field(default_factory=dict)
    options: type[OptionsT] = Options  # type: ignore[assignment]
    #: Whether a file, by its relative name, is an input. The others are a warning, or a doubt.
    recognises: Callable[[str], bool] = lambda name: True
    #: Whether a file that it does not recognise holds no data, like an index, so that none is missed.
    is_side_file: Callable[[str], bool] = lambda name: False
    #: What `recognises` looks for, to finish "no input found: expected ...".
    expects: str = "any file"
    stages: Sequence[Stage[OptionsT]]
    #: Runs once after the last stage, and is safe to run twice. It may write small files to `job.output`.
    finish: Callable[[Job[OptionsT], Results], Summary]
    report: Callable[[Summary], Sequence[Section]] = lambda summary: ()
    #: Limits on its figures that hold for every feed, beside those in the settings.
    checks: Sequence[Limit] = ()
    check: Check[OptionsT] | None = None
    #: The kinds of doubt that it may raise, each with a sentence for the manual that says when.
    doubts: Mapping[str, str] = field(default_factory=dict)
    #: Takes its place in a feed that gathers several of its own datasets, which are then `Job.sources`.
    rollup: Pipeline[OptionsT] | None = None
    #: The tables for SQL. Each is a glob of a dataset's parquet or CSV files, or a function that gives an
    #: Arrow table, a glob or a list of globs for a dataset's folder. Default: all such files, by their names.
    tables: Mapping[str, str | Callable[[Location], Any]] | None = None
    #: Describes what a run would do, for `tailrace run --dry-run`. It is quick, and writes nothing.
    preview: Callable[[Job[OptionsT]], Sequence[Table]] | None = None
    #: Checks a file of its own formats for `tailrace verify`. Returns what it found, or None for other files.
    verify: Callable[[Location], str | None] | None = None
    #: After an erasure, removes from `Job.state` what none of the remaining datasets' folders needs.
    #: It returns those of the folders that have a copy of what it removed.
    forget: Callable[[Location, Sequence[Location]], Sequence[Location]] | None = None
    #: The programs that it may start, each with the advice that `tailrace doctor` gives if it is missing.
    programs: Mapping[str, str] = field(default_factory=dict)
    #: Libraries that it does not use, but that others would import and so slow its commands down.
    unneeded_imports: Sequence[str] = ()
    #: A Typer app, as `package.module:name`, that becomes `tailrace <name> ...`.
    commands: str | None = None

    def __post_init__(self) -> None:
        if self.version is not None and not self.logic_version:
            is_number = isinstance(self.version, int) and self.version > 0
            number = self.version if is_number else version_number(str(self.version).encode())
            object.__setattr__(self, "logic_version", number)


def version_number(content: bytes) -> int:
    """A number that changes with `content`, and is small enough for any reader of JSON."""
    return int(hashlib.sha256(content).hexdigest()[:12], 16)


def share_out(items: Sequence[T], sizes: Sequence[float], count: int) -> list[list[T]]:
    """Cut `items` into `count` groups of neighbours with about equal sizes, or one for each item if fewer."""
    groups: list[list[T]] = []
    size_left, room = sum(sizes), 0.0
    for index, (item, size) in enumerate(zip(items, sizes, strict=True)):
        groups_left = count - len(groups)
        if not groups or (groups_left and (size / 2 > room or len(items) - index <= groups_left)):
            groups.append([])
            room = size_left / groups_left
        groups[-1].append(item)
        size_left, room = size_left - size, room - size
    return groups
