"""The pipeline contract. `docs/architecture.md` shows how to write one."""

from __future__ import annotations

import heapq
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import tailrace
from tailrace.core.errors import TailraceError, UsageError, shown
from tailrace.core.meter import Meter
from tailrace.core.options import Options
from tailrace.core.storage import FileInfo, Location, file_info
from tailrace.core.summary import Section, Summary, Table

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound=Options)

Json: TypeAlias = dict[str, Any]
#: The results of the stages so far, by stage name, in shard order.
Results: TypeAlias = Mapping[str, Sequence[Json]]

MAX_SHARDS = 1024


class InputChanged(TailraceError):
    def __init__(self, file: object, how: str = "changed") -> None:
        super().__init__(f"{file}: {how} during the run, so nothing was published. Run it again.")


@dataclass(frozen=True)
class InputFile(FileInfo):
    """An input. `name` is relative to the partition; `checksum` is empty in a direct command."""

    checksum: str = ""

    def check_unchanged(self) -> None:
        """Call this after reading and before caching anything under the checksum."""
        try:
            now = file_info(self.path)
        except FileNotFoundError:
            raise InputChanged(self.path, "was removed") from None
        if (now.size, now.stamp) != (self.size, self.stamp):
            raise InputChanged(self.path)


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

    def shard_count(self, size: int, size_per_shard: int) -> int:
        """How many shards to plan for `size` units of work, unless the `shards` option says."""
        return self.options.shards or max(1, min(MAX_SHARDS, math.ceil(size / size_per_shard)))


def share_out(items: Sequence[T], sizes: Sequence[int], count: int) -> list[list[T]]:
    """At most `count` groups of about equal size, none of them empty. Each keeps the items' order."""
    groups: list[list[int]] = [[] for _ in range(min(count, len(items)))]
    lightest = [(0, group) for group in range(len(groups))]
    for position in sorted(range(len(items)), key=lambda position: -sizes[position]):
        total, group = lightest[0]
        groups[group].append(position)
        heapq.heapreplace(lightest, (total + sizes[position] + 1, group))
    return [[items[position] for position in sorted(group)] for group in groups]


@dataclass(frozen=True)
class Stage(Generic[OptionsT]):
    """`plan` is quick and returns the shards, perhaps none. `run` does one, and is safe to run twice.

    A shard that runs again may have other threads and memory than the one before it.
    """

    name: str
    plan: Callable[[Job[OptionsT], Results], Sequence[Json]]
    run: Callable[[Job[OptionsT], Json], Json]


@dataclass(frozen=True)
class Verdict:
    """A check's outcome, shown on the dataset's page. All of it must be JSON."""

    passed: bool
    message: str
    figures: Mapping[str, int | float] = field(default_factory=dict)
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class Check(Generic[OptionsT]):
    """Runs after publishing, and is no part of the dataset.

    `run` gets the options, the dataset's folder, and the latest earlier day's name and folder, if any.
    """

    name: str
    run: Callable[[OptionsT, Location, tuple[str, Location] | None], Verdict]


@dataclass(frozen=True)
class Pipeline(Generic[OptionsT]):
    """The `PIPELINE` of `tailrace.<name>.pipeline`. DAG files import it, so that import must be light."""

    name: str
    description: str
    #: Raise it when the same inputs and options would give another result; datasets then go stale.
    logic_version: int
    options: type[OptionsT]
    #: Whether a file, by its relative name, is an input. The manifest lists the others.
    recognises: Callable[[str], bool]
    #: What `recognises` looks for, to finish "no input found: expected ...".
    expects: str
    stages: Sequence[Stage[OptionsT]]
    #: Runs once after the last stage, and is safe to run twice. It may write small files to `job.output`.
    finish: Callable[[Job[OptionsT], Results], Summary]
    report: Callable[[Summary], Sequence[Section]]
    check: Check[OptionsT] | None = None


@cache
def pipeline_names() -> tuple[str, ...]:
    """The sub-packages that declare a pipeline."""
    found = {file.parent.name for root in tailrace.__path__ for file in Path(root).glob("*/pipeline.py")}
    return tuple(sorted(found - {"core"}))


def get_pipeline(name: str) -> Pipeline[Any]:
    if name not in pipeline_names():
        raise UsageError(f"no pipeline is called {shown(name)}. Choose from: {', '.join(pipeline_names())}.")
    return importlib.import_module(f"tailrace.{name}.pipeline").PIPELINE
