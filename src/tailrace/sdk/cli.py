"""What the commands share: flags made from an options model, the progress bar, and messages."""

from __future__ import annotations

import functools
import inspect
import logging
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tailrace.sdk.errors import printable
from tailrace.sdk.meter import Meter

if TYPE_CHECKING:
    from tailrace.sdk.contract import Pipeline
    from tailrace.sdk.options import Model, OptionInfo
    from tailrace.sdk.summary import Summary

Home = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The workspace. Default: $TAILRACE_HOME, or ./tailrace-home."),
]
PipelineName = Annotated[str, typer.Argument(metavar="FEED", help="A feed, or a pipeline such as words.")]
ReportFile = Annotated[
    str | None, typer.Option("--report", metavar="FILE", help="Also write an HTML report.")
]


def new_app(**options: Any) -> typer.Typer:
    # Plain help: Rich's takes longer to import than everything else, and reads [text] as markup.
    return typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, **options)


def command_group(description: str) -> typer.Typer:
    """The `app` of a module with several commands."""
    return new_app(help=description, no_args_is_help=True, add_completion=False)


def with_options(
    model: type[Model], *, only: Sequence[str] | None = None, without: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one flag for each of the model's options, and pass them to it as `options`."""
    chosen = [i for i in model.describe() if (only is None or i.name in only) and i.name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            flags = {info.name: arguments.pop(info.name) for info in chosen}
            given = {name: _joined(value) for name, value in flags.items() if value not in (None, [])}
            command(options=model.parse(given, "command line"), **arguments)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.name != "options"]
        parameters += map(_as_parameter, chosen)
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _joined(value: Any) -> Any:
    # A single `--flag a,b` reads as the same text does in the environment.
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _as_parameter(info: OptionInfo) -> inspect.Parameter:
    flag = info.name.replace("_", "-")
    names = f"--{flag}/--no-{flag}" if info.kind is bool and info.default is not False else f"--{flag}"
    kind = {list: list[str], dict: list[str], bool: bool}.get(info.kind, str)
    metavar = {int: "N", float: "NUMBER", list: "A,B", dict: "KEY=VALUE"}.get(info.kind, "TEXT")
    metavar = "|".join(map(str, info.choices)) or ("PATH" if info.is_path else metavar)
    stated = info.default is None or info.default is False or info.default in ("", [], {})
    declaration = typer.Option(
        names,
        *info.flags,
        help=info.description + ("" if stated else f" Default: {info.default}."),
        metavar=None if info.kind is bool else metavar,
        show_default=False,
    )
    annotation = Annotated[kind | None, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(info.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    # Later lines are indented, so that text from a file cannot pass for a message of its own.
    print(re.sub(r"\n(?=\S)", "\n  ", printable(message)), file=sys.stderr)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_log() -> None:
    """Pass on what the library logs, as Airflow does in a task's log."""
    logger = logging.getLogger("tailrace")
    logger.addHandler(_Say())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A plain table on standard output, one line a row."""
    lines = [[name.upper() for name in columns]]
    lines += [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


def conclude(pipeline: Pipeline[Any], summary: Summary, report: str | None = None) -> None:
    """End a direct command: print its warnings and row count, and write the report if one was asked for."""
    for warning in summary.warnings:
        say(f"warning: {warning}")
    say(summary.headline())
    if report:
        from tailrace.sdk.report.page import write_report
        from tailrace.sdk.storage.locations import locate

        for warning in write_report(locate(report), pipeline, summary):
            say(f"warning: {warning}")


@contextmanager
def progress_bar(label: str = "") -> Iterator[Meter]:
    """Yield a meter, drawn on standard error if that is a terminal and the work is not over at once."""
    meter = Meter()
    meter.label = label
    finished = threading.Event()
    drawer = threading.Thread(target=_draw, args=(meter, finished), daemon=True)
    if sys.stderr.isatty():
        drawer.start()
    try:
        yield meter
    finally:
        finished.set()
        if drawer.is_alive():
            drawer.join()


def _draw(meter: Meter, finished: threading.Event) -> None:
    if finished.wait(0.3):
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task, phase = bar.add_task(meter.label, total=meter.total), (meter.label, meter.total)
        while not finished.wait(0.1):
            if phase != (meter.label, meter.total):
                bar.remove_task(task)
                task, phase = bar.add_task(meter.label, total=meter.total), (meter.label, meter.total)
            bar.update(task, completed=meter.done)


@contextmanager
def without_imports(modules: Collection[str]) -> Iterator[None]:
    """Hide optional libraries from other libraries.

    This affects the whole process, so only commands do it.
    """

    class Finder:
        def find_spec(self, name: str, path: object = None, target: object = None) -> None:
            if name in modules:
                raise ModuleNotFoundError(f"{name} is not loaded in this command", name=name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
