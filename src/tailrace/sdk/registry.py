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
from tailrace.sdk.imported_code import ImportedCode, code_of_file, code_of_module

#: Tailrace's own pipelines that have a feed and a DAG of their own name.
BUILT_IN = ("genomics", "pods", "traces", "words")
#: The module of each of Tailrace's own pipelines. Those not in `BUILT_IN` run only in a feed that names them.
BUILT_IN_MODULES = {name: f"tailrace.{name}.pipeline" for name in BUILT_IN}
BUILT_IN_MODULES["words_clean"] = "tailrace.words.clean.pipeline"
ENTRY_POINT_GROUP = "tailrace.pipelines"
PIPELINES_FOLDER = "pipelines"

_OTHER_DAGS = ("upkeep", "progress")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_TASK_NAME = re.compile(r"(?!prepare$|publish$|plan_|plan$)[A-Za-z][A-Za-z0-9_]*")
_FORM_FIELDS = {"partition", "input", "force", "reset_options", "refetch"}

#: For each pipeline file, the code that it was last run with, and its pipelines.
_run_files: dict[Path, tuple[ImportedCode, list[Pipeline[Any]]]] = {}


@dataclass(frozen=True)
class SetupProblem:
    """Why one pipeline or feed cannot be used. The others go on without it."""

    name: str  #: Its name if that is known, otherwise that of its file or entry point.
    message: str


def built_in(name: str) -> Pipeline[Any]:
    return importlib.import_module(BUILT_IN_MODULES[name]).PIPELINE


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
        return built_in(name) if name in BUILT_IN_MODULES else self._added[0].get(name)

    def names(self) -> list[str]:
        """The pipelines that have a feed of their own name."""
        return [*BUILT_IN, *self._added[0]]

    @property
    def problems(self) -> list[SetupProblem]:
        return self._added[1]

    @cached_property
    def _added(self) -> tuple[dict[str, Pipeline[Any]], list[SetupProblem]]:
        loaded, problems = [], []
        for label, place, load in self._sources():
            try:
                with redirect_stdout(sys.stderr):  # What they print must not end up in JSON output.
                    loaded += [(label, place, pipeline) for pipeline in load()]
            except (Exception, SystemExit) as error:
                problems.append(SetupProblem(label, _import_failure(place, error)))
        found: dict[str, Pipeline[Any]] = {}
        # Of two files with one pipeline, such as shout.py and a backup of it, the one named for it wins.
        for _, place, pipeline in sorted(loaded, key=lambda entry: entry[0] != entry[2].name):
            problem = name_problem(pipeline.name, [*BUILT_IN_MODULES, *self._reserved, *found])
            if problem := problem or _declaration_problem(pipeline):
                problems.append(SetupProblem(pipeline.name, f"{place}: {problem}"))
            else:
                found[pipeline.name] = pipeline
        return found, problems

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
    code = code_of_module(entry.module)
    code.forget_if_edited()
    target = entry.load()
    values = vars(target).values() if isinstance(target, ModuleType) else [target]
    code.distributions[entry.dist.name] = entry.dist.version
    return _pipelines_among(values, code, entry.dist.version)


def _load_file(file: Path) -> list[Pipeline[Any]]:
    """Compiles the very bytes that give the version, so that an edit can never run under the old one."""
    _offer_shared_code(file.parent)
    code = code_of_file(file)
    if file not in _run_files or _run_files[file][0] != code:
        code.forget_if_edited()
        module = ModuleType(f"tailrace_pipelines_{file.stem}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module  # Dataclasses and pydantic look a class's module up here.
        search_path = list(sys.path)
        exec(compile(code.files[file], file, "exec", dont_inherit=True), vars(module))
        if sys.path != search_path:  # It may import from a folder that it has just added.
            before, code = code, code_of_file(file)
            code.files.update(before.files)
            code.forget_if_edited()
        _run_files[file] = code, _pipelines_among(vars(module).values(), code)
    return _run_files[file][1]


def _offer_shared_code(folder: Path) -> None:
    """Let `import _name` find this workspace's file, and not that of a workspace that was loaded before."""
    if str(folder) in sys.path or not any(path.name != "__pycache__" for path in folder.glob("_*")):
        return
    for other in {str(file.parent) for file in _run_files} & set(sys.path):
        sys.path.remove(other)
        for name, module in list(sys.modules.items()):
            if name.startswith("_") and str(getattr(module, "__file__", "")).startswith(other + os.sep):
                del sys.modules[name]
    sys.path.append(str(folder))


def _pipelines_among(values: Collection[Any], code: ImportedCode, release: str = "") -> list[Pipeline[Any]]:
    distinct = {id(value): value for value in values if isinstance(value, Pipeline)}.values()
    # A file may import one of Tailrace's own, to build on it.
    own = [p for p in distinct if p.name not in BUILT_IN_MODULES or p is not built_in(p.name)]
    if not own:
        raise UsageError(
            "it declares no pipeline. Use per_file or Pipeline from tailrace.sdk, or, if the file only holds"
            " shared code, start its name with _."
        )
    version = version_number(release.encode() + b"".join(code.files.values()))
    distributions = dict(sorted(code.distributions.items()))
    return [replace(p, logic_version=p.logic_version or version, distributions=distributions) for p in own]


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
