"""The checks of `tailrace doctor`."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from tailrace import __version__
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace, find_home
from tailrace.plan.gaps import unowned_data
from tailrace.plan.sources import source_of
from tailrace.runner.fetching import CANNOT_START
from tailrace.sdk.errors import TailraceError, UsageError, explain
from tailrace.sdk.packaged import packaged
from tailrace.sdk.registry import Registry
from tailrace.sdk.resources import available_memory, available_threads, format_size
from tailrace.sdk.storage.locations import Location, list_folders, locate
from tailrace.sdk.storage.probe import probe_store
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.store.catalog import Catalog

_REINSTALL = "Install Tailrace again, the way you did before (make install, or pip with --force-reinstall)."
_LIBRARIES = {
    "Airflow": "airflow.sdk",
    "TensorFlow": "tensorflow",
    "columns and kernels": "numpy, pandas, pyarrow, numba",
    "reads and compression": "pysam, deflate, isal, zlib_ng, cramjam",
    "charts": "tailrace_charts",
    "SQL": "duckdb",
}
_MAKE_NOTIFIER = (
    "import sys; from tailrace.airflow.alerts import current_settings, make_notifier;"
    " make_notifier(sys.argv[1], current_settings().notifiers[sys.argv[1]])"
)
_ALERT_SECONDS = 180
_LOW_DISK = 1 << 30


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "broken"]
    subject: str
    text: str


def diagnose(home: str | None) -> Iterator[Finding]:
    yield Finding("ok", "Tailrace", f"{__version__} on Python {sys.version.split()[0]}")
    yield Finding("ok", "resources", f"{available_threads()} threads, {format_size(available_memory())}")
    yield from map_ordered(_imports, _LIBRARIES, threads=2)
    yield _registration()
    yield from _programs(Registry(find_home(home)))
    yield _attempt("temporary files", partial(_writable, Path(tempfile.gettempdir()), []), "Set $TMPDIR.")
    yield from _workspace(home)


def _error_in_child(code: str, *arguments: str, **variables: str) -> str | None:
    """In a child, since a library built for another processor ends the process that imports it."""
    with scratch_folder() as scratch:
        command = [sys.executable, "-P", "-c", code, *arguments]
        environment = os.environ | {"AIRFLOW_HOME": str(scratch)} | variables
        child = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    lines = child.stderr.strip().splitlines() or [f"the import ended with status {child.returncode}"]
    return lines[-1] if child.returncode else None


def _imports(subject: str) -> Finding:
    if cause := _error_in_child(f"import {_LIBRARIES[subject]}"):
        return Finding("broken", subject, f"{cause}. {_REINSTALL}")
    return Finding("ok", subject, f"{_LIBRARIES[subject]} can be imported")


def _notifier(workspace: Workspace, path: str) -> Finding:
    if cause := _error_in_child(_MAKE_NOTIFIER, path, TAILRACE_HOME=str(workspace.home)):
        return Finding("broken", "notifier", cause.partition("UsageError: ")[2] or cause)
    return Finding("ok", "notifier", path)


def send_test_alert(home: str | None) -> Finding:
    """Through the running Airflow, which has the connections that the notifiers use."""
    from tailrace.airflow.scheduling.client import AirflowClient
    from tailrace.airflow.scheduling.dag_runs import ACTIVE, require_unpaused
    from tailrace.airflow.scheduling.names import ALERTS_DAG

    def send() -> str:
        workspace = Workspace(home)
        if not workspace.settings.notifiers:
            raise UsageError("the settings name no notifiers.")
        require_unpaused(client := AirflowClient.of(workspace), ALERTS_DAG)
        run_id, deadline = client.trigger(ALERTS_DAG, {}), time.monotonic() + _ALERT_SECONDS
        while (state := client.run(ALERTS_DAG, run_id)["state"]) in ACTIVE and time.monotonic() < deadline:
            time.sleep(1)
        if state != "success":
            raise TailraceError(f"the run {run_id} of {ALERTS_DAG} is {state}. Its task's log says why.")
        return "sent through every notifier"

    return _attempt("test alert", send)


def _programs(registry: Registry) -> Iterator[Finding]:
    for pipeline in filter(None, map(registry.get, registry.names())):
        for program, advice in pipeline.programs.items():
            path = shutil.which(program)
            yield Finding("ok", program, path) if path else Finding("note", program, f"not on PATH. {advice}")


def _registration() -> Finding:
    subject = "DAGs and plugin"
    if not importlib.metadata.entry_points(group="airflow.plugins", name="tailrace"):
        return Finding("broken", subject, f"the plugin is not registered. {_REINSTALL}")
    if missing := [name for name in ("dags", "plugins", "include") if not packaged(name).is_dir()]:
        return Finding("broken", subject, f"{packaged(missing[0])} is missing. {_REINSTALL}")
    return Finding("ok", subject, str(packaged("dags")))


def _attempt(subject: str, check: Callable[[], str], advice: str = "") -> Finding:
    try:
        return Finding("ok", subject, check())
    except Exception as error:
        return Finding("broken", subject, f"{explain(error) or repr(error)} {advice}".rstrip())


def _workspace(home: str | None) -> Iterator[Finding]:
    try:
        workspace = Workspace(home)
    except Exception as error:
        yield Finding("broken", "settings", explain(error) or repr(error))
        return
    if not workspace.home.is_dir():
        yield Finding("note", "workspace", f"{workspace.home} does not exist yet. `tailrace up` creates it.")
        return
    yield Finding("ok", "workspace", str(workspace.home))
    yield from (Finding("broken", problem.name, problem.message) for problem in workspace.problems)
    yield from (_notifier(workspace, path) for path in workspace.settings.notifiers)
    advice = "Check its permissions or credentials, or change the setting."
    for feed in workspace.feeds.values():
        yield _attempt(f"{feed.name} options", partial(_options, feed))
        if feed.pattern:
            yield _attempt(f"{feed.name} input", partial(_pattern, workspace, feed), advice)
        if feed.fetch:
            yield _attempt(f"{feed.name} fetch", partial(_fetch_command, workspace, feed))
    yield _attempt("landing", partial(_listable, workspace.landing), advice)
    for name in ("work", "published", "cache", "state"):
        yield _store(name, getattr(workspace, name), advice)
    with suppress(TailraceError, OSError):  # The finding for `published` has the cause.
        yield from (Finding("note", "published", message) for message in unowned_data(workspace))
    yield _attempt(
        "catalog", lambda: f"{sum(len(Catalog(workspace).datasets(f)) for f in workspace.feeds)} datasets"
    )


def _options(feed: Feed) -> str:
    for name, path in feed.options()[0].paths().items():
        if not locate(path).exists():
            raise OSError(f"{name} is {path}, which does not exist. Correct it in the settings.")
    return "valid"


def _pattern(workspace: Workspace, feed: Feed) -> str:
    source = source_of(workspace, feed)
    if isinstance(source.root, Path) and not source.root.is_dir():
        raise OSError(f"{source.root} does not exist.")
    return f"{counted(len(source.partitions()), 'partitions')} under {source.root}"


def _fetch_command(workspace: Workspace, feed: Feed) -> str:
    program = feed.fetch[0]
    if path := shutil.which(workspace.home / program if "/" in program else program):
        return str(path)
    raise OSError(f"the command cannot be started from {workspace.home}. {CANNOT_START}.")


def _store(name: str, folder: Location, advice: str) -> Finding:
    lacking: list[str] = []
    finding = _attempt(name, partial(_writable, folder, lacking), advice)
    if lacking:
        effect = (
            "Publishing works, but a dead run's work is done afresh,"
            " and traces cannot keep its ids in such a state."
        )
        return Finding("note", name, f"{folder} lacks {' and '.join(lacking)}. {effect}")
    return finding


def _listable(folder: Location) -> str:
    list_folders(folder)
    return f"{folder} can be read"


def _writable(folder: Location, lacking: list[str]) -> str:
    """Adds what the storage cannot do to `lacking`."""
    while isinstance(folder, Path) and not folder.exists():
        folder = folder.parent
    lacking += probe_store(folder)
    if not isinstance(folder, Path):
        return f"{folder} can be written to"
    free = shutil.disk_usage(folder).free
    if free < _LOW_DISK:
        raise OSError(f"{folder} has only {format_size(free)} free. Make room; `tailrace clean` may help.")
    return f"{folder} can be written to, with {format_size(free)} free"
