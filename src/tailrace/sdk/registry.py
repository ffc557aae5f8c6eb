"""Find pipelines: Tailrace's own, those of installed packages, and those in a workspace's `pipelines/`."""

from __future__ import annotations

import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tailrace.sdk.contract import Pipeline, version_number
from tailrace.sdk.errors import TailraceError, UsageError, shown

BUILT_IN = ("genomics", "pods", "traces", "words")
ENTRY_POINT_GROUP = "tailrace.pipelines"
PIPELINES_FOLDER = "pipelines"

_OTHER_DAGS = ("upkeep", "progress")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_TASK_NAME = re.compile(r"(?!prepare$|publish$|plan_|plan$)[A-Za-z][A-Za-z0-9_]*")
_FORM_FIELDS = {"partition", "input", "force", "reset_options", "refetch"}


@dataclass(frozen=True)
class Fault:
    """Why one pipeline or feed cannot be used. The others go on without it."""

    name: str  #: Its name if that is known, otherwise that of its file or entry point.
    message: str


def built_in(name: str) -> Pipeline[Any]:
    return importlib.import_module(f"tailrace.{name}.pipeline").PIPELINE


def name_problem(name: str, taken: Collection[str]) -> str | None:
    """Why a pipeline or a feed cannot have this name, if it cannot."""
    if not _NAME.fullmatch(name):
        return f"{shown(name)} cannot be a name. Use up to 60 letters, digits, _ and -, with a letter first."
    if name.lower() in {other.lower() for other in (*taken, *_OTHER_DAGS)}:
        return f"the name {name} is already in use. Choose another."
    return None


class Registry:
    """Other people's code is imported only once a name is asked for that is not one of Tailrace's own."""

    def __init__(self, home: Path | None = None, reserved: Collection[str] = ()) -> None:
        self._folder, self._reserved = home and home / PIPELINES_FOLDER, reserved

    def get(self, name: str) -> Pipeline[Any] | None:
        return built_in(name) if name in BUILT_IN else self._added[0].get(name)

    def names(self) -> list[str]:
        return [*BUILT_IN, *self._added[0]]

    @property
    def faults(self) -> list[Fault]:
        return self._added[1]

    @cached_property
    def _added(self) -> tuple[dict[str, Pipeline[Any]], list[Fault]]:
        loaded, faults = [], []
        for label, place, load in self._sources():
            try:
                with redirect_stdout(sys.stderr):  # What they print must not end up in JSON output.
                    loaded += [(label, place, pipeline) for pipeline in load()]
            except (Exception, SystemExit) as error:
                faults.append(Fault(label, _import_failure(place, error)))
        found: dict[str, Pipeline[Any]] = {}
        # Of two files with one pipeline, such as shout.py and a backup of it, the one named for it wins.
        for _, place, pipeline in sorted(loaded, key=lambda entry: entry[0] != entry[2].name):
            problem = name_problem(pipeline.name, [*BUILT_IN, *self._reserved, *found])
            if problem := problem or _declaration_problem(pipeline):
                faults.append(Fault(pipeline.name, f"{place}: {problem}"))
            else:
                found[pipeline.name] = pipeline
        return found, faults

    def _sources(self) -> Iterator[tuple[str, str, Callable[[], list[Pipeline[Any]]]]]:
        installed = tuple(
            (folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.isdir(folder)
        )
        for entry in _entry_points(installed):
            yield (
                entry.name,
                f"the entry point {entry.name} = {entry.value}",
                partial(_load_entry_point, entry),
            )
        for file in sorted(self._folder.glob("[!._]*.py")) if self._folder else ():
            yield file.stem, str(file), partial(_load_file, file)


@lru_cache(maxsize=1)
def _entry_points(installed: object) -> list[Any]:
    """The argument changes when a package is installed, so a running server finds the new one."""
    from importlib.metadata import entry_points

    importlib.invalidate_caches()
    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)


def _load_entry_point(entry: Any) -> list[Pipeline[Any]]:
    target = entry.load()
    values = vars(target).values() if isinstance(target, ModuleType) else [target]
    return _pipelines_among(values, version_number(entry.dist.version.encode()))


def _load_file(file: Path) -> list[Pipeline[Any]]:
    helpers = b"".join(helper.read_bytes() for helper in sorted(file.parent.glob("_*.py")))
    return _run_file(file, file.read_bytes(), helpers)


@lru_cache(maxsize=256)
def _run_file(file: Path, source: bytes, helpers: bytes) -> list[Pipeline[Any]]:
    """Compiles the very bytes that give the version, so that an edit can never run under the old one."""
    module = ModuleType(f"tailrace_pipelines_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look a class's module up here.
    if helpers and str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    for helper in file.parent.glob("_*.py"):
        if getattr(sys.modules.get(helper.stem), "__file__", None) == str(helper):
            del sys.modules[helper.stem]
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return _pipelines_among(vars(module).values(), version_number(source + helpers))


def _pipelines_among(values: Collection[Any], source_version: int) -> list[Pipeline[Any]]:
    distinct = {id(value): value for value in values if isinstance(value, Pipeline)}.values()
    # A file may import one of Tailrace's own, to build on it.
    own = [p for p in distinct if p.name not in BUILT_IN or p is not built_in(p.name)]
    if not own:
        raise UsageError(
            "it declares no pipeline. Use per_file or Pipeline from tailrace.sdk, or, if the file only holds"
            " shared code, start its name with _."
        )
    return [p if p.logic_version else replace(p, logic_version=source_version) for p in own]


def _declaration_problem(pipeline: Pipeline[Any]) -> str | None:
    """What would break the pipeline's DAG or its form, if anything."""
    stages = [stage.name for stage in pipeline.stages]
    if not stages or len(set(stages)) < len(stages) or not all(map(_TASK_NAME.fullmatch, stages)):
        return (
            "a pipeline needs stages with distinct names of letters, digits and _."
            " The names prepare, publish, plan and plan_... are taken."
        )
    described = {info.name: info for info in pipeline.options.describe()}
    for name in pipeline.options.model_fields:
        if name in _FORM_FIELDS:
            return f"an option cannot be called {name}, which is a field of every trigger form."
        if name not in described or described[name].kind not in (bool, int, float, str, list, dict):
            return (
                f"declare {name} with option(default, description), as text,"
                " a number, a bool, a list or a dict."
            )
    return None


def _import_failure(place: str, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
    cause = str(error) if isinstance(error, TailraceError) else f"{type(error).__name__}: {error}"
    return f"{place}{f', line {lines[-1]}' if lines else ''}: {cause}"
