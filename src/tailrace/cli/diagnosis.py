"""The checks of `tailrace doctor`."""

from __future__ import annotations

import importlib.metadata
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from tailrace import __version__
from tailrace.core.compute.resources import available_memory, available_threads, format_size
from tailrace.core.compute.threads import map_ordered
from tailrace.core.contract.registry import get_pipeline, pipeline_names
from tailrace.core.errors import explain
from tailrace.core.packaged import packaged
from tailrace.core.storage.atomic import write_bytes
from tailrace.core.storage.locations import Location, list_folders, locate
from tailrace.core.storage.scratch import scratch_folder
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import merge_options

_REINSTALL = "Reinstall from the Tailrace folder: make install, or pip install --force-reinstall ."
_LIBRARIES = {
    "Airflow": "airflow.sdk",
    "TensorFlow": "tensorflow",
    "columns and kernels": "numpy, pandas, pyarrow, numba",
    "reads and compression": "pysam, deflate, isal, zlib_ng, cramjam",
    "charts": "altair, vl_convert",
}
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
    if bwa := shutil.which("bwa"):
        yield Finding("ok", "bwa", bwa)
    else:
        advice = "Only aligning FASTQ needs it: apt install bwa, brew install bwa, or conda install bwa."
        yield Finding("note", "bwa", f"not on PATH. {advice}")
    yield _attempt("temporary files", partial(_writable, Path(tempfile.gettempdir())), "Set $TMPDIR.")
    yield from _workspace(home)


def _imports(subject: str) -> Finding:
    # In a child, since a library built for another processor ends the process that imports it.
    with scratch_folder() as scratch:
        command = [sys.executable, "-P", "-c", f"import {_LIBRARIES[subject]}"]
        environment = os.environ | {"AIRFLOW_HOME": str(scratch)}
        child = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if child.returncode == 0:
        return Finding("ok", subject, f"{_LIBRARIES[subject]} can be imported")
    cause = (child.stderr.strip().splitlines() or [f"the import ended with status {child.returncode}"])[-1]
    return Finding("broken", subject, f"{cause}. {_REINSTALL}")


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
    for name in pipeline_names():
        yield _attempt(f"{name} options", partial(_options, workspace, name))
    advice = "Check its permissions or credentials, or change the setting."
    yield _attempt("landing", partial(_listable, workspace.landing), advice)
    for name in ("work", "published", "cache", "state"):
        yield _attempt(name, partial(_writable, getattr(workspace, name)), advice)
    yield _attempt(
        "catalog", lambda: f"{sum(len(workspace.catalog.datasets(p)) for p in pipeline_names())} datasets"
    )


def _options(workspace: Workspace, pipeline: str) -> str:
    for name, path in merge_options(workspace, get_pipeline(pipeline), []).paths().items():
        if not locate(path).exists():
            raise OSError(f"{name} is {path}, which does not exist. Correct it in the settings.")
    return "valid"


def _listable(folder: Location) -> str:
    list_folders(folder)
    return f"{folder} can be read"


def _writable(folder: Location) -> str:
    while isinstance(folder, Path) and not folder.exists():
        folder = folder.parent
    probe = folder / f".doctor-{secrets.token_hex(4)}"
    write_bytes(probe, b"probe")
    probe.unlink()
    if not isinstance(folder, Path):
        return f"{folder} can be written to"
    free = shutil.disk_usage(folder).free
    if free < _LOW_DISK:
        raise OSError(f"{folder} has only {format_size(free)} free. Make room; `tailrace clean` may help.")
    return f"{folder} can be written to, with {format_size(free)} free"
