"""List the names that users' programs rely on, one on each line.

A release saves those that its manual shows as `tests/releases/<version>.names`. A test checks that each is
still among the names that exist, which `--all` lists.
"""

import dataclasses
import importlib
import inspect
import os
import pkgutil
import re
import runpy
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

PACKAGES = ["tailrace", *(f"tailrace.{part}" for part in ("traces", "pods", "words", "genomics", "progress"))]
PACKAGES += ["tailrace.airflow.operators", "tailrace.airflow.sensors", "tailrace.sdk", "tailrace.sdk.testing"]
FOR_DAGS = ["groups.pipeline_tasks", "assets.dataset_asset", "defaults.daily", "forms.form_params"]
FOR_DAGS += ["macros.path"]
# Users' Airflow keeps these import paths in its database or configuration.
STORED_BY_AIRFLOW = ["bundle.PackagedDags", "landing.LandingTrigger", "triggers.ProgressTrigger"]
STORED_BY_AIRFLOW += ["priority.TodayFirst", "links.ReportLink", "links.DatasetLink", "plugin.TailracePlugin"]
STORED_BY_AIRFLOW += ["provider.get_provider_info"]
#: The pages that describe a package of `tailrace`, where they are not those whose names start with its own.
PAGES = {"": "python|backfills|query", "airflow": "python|progress", "pods": "pods|replay"}


def documented(names: Iterable[str], docs: Path) -> list[str]:
    """The names less the Python names and task ids that the manual in `docs` does not show as code."""
    pages = {page.stem: page.read_text() for page in docs.glob("*.md")}

    def code_in(stems: str) -> list[str]:
        text = "\n".join(text for stem, text in pages.items() if re.match(stems, stem))
        return ["".join(code) for code in re.findall(r"```py\w*(.*?)```|```.*?```|`([^`]+)`", text, re.S)]

    def is_shown(name: str) -> bool:
        if task := re.fullmatch(r"dag \w+ task (\w+\.)?(\w+)", name):
            return f"<group_id>.{task[2]}" in code_in("")
        if not name.startswith("python ") or name.split(".airflow.")[-1] in STORED_BY_AIRFLOW:
            return True
        words = re.findall(r"\w+", name.split()[1])[1:]
        package = words.pop(0) if words[0] == "airflow" or f"tailrace.{words[0]}" in PACKAGES else ""
        return set(words) <= set(re.findall(r"\w+", " ".join(code_in(PAGES.get(package, package)))))

    return list(filter(is_shown, names))


def public_names() -> list[str]:
    return sorted({*_commands(), *_python(), *_settings(), *_dags(), *_routes()})


def _commands() -> Iterator[str]:
    import typer

    from tailrace.cli.main import app

    def describe(command: Any, words: str) -> Iterator[str]:
        yield f"command {words}"
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from (f"command {words} takes argument {number}" for number in range(1, len(arguments) + 1))
        for flag in (p for p in command.params if p not in arguments):
            yield from (f"command {words} {spelling}" for spelling in [*flag.opts, *flag.secondary_opts])
        for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
            yield from describe(command.get_command(None, name), f"{words} {name}")

    return describe(typer.main.get_command(app), "tailrace")


def _python() -> Iterator[str]:
    for package in PACKAGES:
        try:
            module = importlib.import_module(package)
        except ModuleNotFoundError:  # The release is older than this package.
            continue
        for name in module.__all__:
            yield from _describe(f"{package}.{name}", getattr(module, name))
    for name in (f"tailrace.airflow.{name}" for name in FOR_DAGS + STORED_BY_AIRFLOW):
        yield from _describe(name, pkgutil.resolve_name(name))


def _describe(name: str, value: Any) -> Iterator[str]:
    yield f"python {name}"
    if not inspect.isclass(value):
        yield from _arguments(name, value)
    elif hasattr(value, "model_fields"):
        for option in value.describe():
            yield f"option {name}.{option.name}"
            yield from (f"option {name}.{option.name} may be {choice}" for choice in option.choices)
    else:
        has_own_fields = "__dataclass_fields__" in vars(value)  # An operator inherits Airflow's.
        if has_own_fields:
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(value))
        for owner in (base for base in value.__mro__ if base.__module__.startswith("tailrace")):
            if "__init__" in vars(owner) and not has_own_fields:
                yield from _arguments(name, owner.__init__)
            for member, attribute in vars(owner).items() if "airflow" not in name else ():
                if member[0] != "_" and (inspect.isfunction(attribute) or type(attribute) is property):
                    yield from _describe(f"{name}.{member}", attribute)


def _arguments(name: str, function: Any) -> Iterator[str]:
    parameters = inspect.signature(function).parameters.values() if callable(function) else []
    for position, argument in enumerate((p for p in parameters if p.name != "self"), 1):
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"python {name}({argument.name}) at position {position}"
        if argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            yield f"python {name}({argument.name})"
        if argument.default is not argument.empty:
            yield f"python {name}({argument.name}) is optional"


def _settings() -> Iterator[str]:
    from tailrace.airflow.workspace import current_settings

    return (f"setting {name}" for name in type(current_settings()).model_fields)


def _dags() -> Iterator[str]:
    from airflow.sdk import DAG
    from airflow.sdk.definitions._internal.contextmanager import DagContext

    import tailrace

    DagContext.current_autoregister_module_name = "tailrace"
    files = Path(tailrace.__file__).parents[2].glob("dags/*.py")
    named = [
        value for file in files for value in runpy.run_path(str(file)).values() if isinstance(value, DAG)
    ]
    for dag in [*named, *(dag for dag, _ in DagContext.autoregistered_dags)]:
        yield f"dag {dag.dag_id}"
        yield from (f"dag {dag.dag_id} param {name}" for name in dag.params)
        yield from (f"dag {dag.dag_id} task {name}" for name in dag.task_ids)


def _routes() -> Iterator[str]:
    from tailrace.airflow.ui.routes import app

    for path, methods in app.openapi()["paths"].items():
        for method, route in methods.items():
            # A path whose last step is one of a few words stands for a route for each.
            start, _, last = path.rpartition("/")
            choices = {f"{{{one['name']}}}": one["schema"].get("enum") for one in route.get("parameters", ())}
            yield from (f"route {method.upper()} {start}/{step}" for step in choices.get(last) or [last])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AIRFLOW_HOME=home, TAILRACE_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR")
        names = public_names()
    print("\n".join(names if "--all" in sys.argv else documented(names, Path(__file__).parents[1] / "docs")))
