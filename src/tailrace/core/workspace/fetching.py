"""Run a feed's `fetch` command, which fills a partition's landing folder."""

from __future__ import annotations

import logging
import os
import re
import signal
import subprocess
import threading
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from tailrace.core.contract.partitions import as_day
from tailrace.core.errors import TransientError, UsageError, one_line, shown
from tailrace.core.storage.atomic import copy_file, locked, sync, write_bytes
from tailrace.core.storage.locations import Location, list_files
from tailrace.core.storage.scratch import remove_local, scratch_folder, temporary_path
from tailrace.core.storage.stored import Stored
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.sources import FETCHED_FILE

log = logging.getLogger(__name__)

# Other braces stay as they are, since arguments may hold JSON or awk.
_PLACEHOLDER = re.compile(r"\{(folder|partition)\}|\{(date|next_date)(?::([^{}]*))?\}")
_UPLOAD_MARKER = ".fetching.part"
_LONGEST_LINE = 8192


class _Fetched(Stored):
    on: str  #: The day on which the command ran.


def is_due(workspace: Workspace, feed: Feed, partition: str) -> bool:
    """Whether a partition's folder was never filled, or was filled before its day had ended."""
    folder = workspace.landing / feed.name / partition
    names = {file.name for file in list_files(folder)}
    if not names or _UPLOAD_MARKER in names:
        return True
    fetched = _Fetched.read(folder / FETCHED_FILE)
    return bool(fetched and as_day(partition) and fetched.on <= partition < workspace.today().isoformat())


def fetch(workspace: Workspace, feed: Feed, partition: str) -> None:
    """Replace the partition's folder with what the command writes, if that ends well."""
    target = workspace.landing / feed.name / partition
    names = {file.name for file in list_files(target)}
    if names and not names & {FETCHED_FILE, _UPLOAD_MARKER}:
        raise UsageError(
            f"{target}: these files were not fetched, so they are not replaced. Move them first."
        )
    if not isinstance(target, Path):
        with scratch_folder() as folder:
            _fill(workspace, feed, partition, folder)
            _upload(folder, target)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    folder, replaced = (temporary_path(target.parent, ".fetch.") for _ in range(2))
    folder.mkdir()
    try:
        _fill(workspace, feed, partition, folder)
        for file in list_files(folder):
            sync(Path(str(file.path)))
        with locked(target.parent / ".fetch.lock"):
            with suppress(FileNotFoundError):
                target.rename(replaced)
            folder.rename(target)
    finally:
        remove_local(folder)
        remove_local(replaced)


def _upload(folder: Path, target: Location) -> None:
    """An object store cannot rename a folder, so a marker tells runs that this one is not whole yet."""
    write_bytes(target / _UPLOAD_MARKER, b"")
    files = {file.name: file.path for file in list_files(folder)}
    for name, path in files.items():
        copy_file(path, target / name)
    for old in sorted(list_files(target), key=lambda file: file.name == _UPLOAD_MARKER):
        if old.name not in files:
            old.path.unlink(missing_ok=True)


def _fill(workspace: Workspace, feed: Feed, partition: str, folder: Path) -> None:
    started_on = workspace.today().isoformat()
    command = [_with_values(argument, partition, folder) for argument in feed.fetch]
    what = f"{feed.name} {partition}: the fetch command {feed.fetch[0]}"
    log.info("Fetching %s %s with %s.", feed.name, partition, feed.fetch[0])
    try:
        status = _run(command, workspace.home, feed.fetch_minutes * 60)
    except (FileNotFoundError, PermissionError) as error:
        raise UsageError(
            f"{what} cannot be started ({error.strerror}). It is looked for from {workspace.home}."
        ) from None
    except subprocess.TimeoutExpired:
        limit = f"{feed.fetch_minutes:g} minutes, the feed's fetch_minutes"
        raise TransientError(f"{what} had not ended after {limit}, and was stopped.") from None
    if status:
        raise TransientError(f"{what} exited with {status}. Nothing that it wrote was kept.")
    _Fetched(on=started_on).write(folder / FETCHED_FILE)


def _with_values(argument: str, partition: str, folder: Path) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] == "folder":
            return str(folder)
        if match[1] and not partition.startswith("-"):  # The command would take it for a flag.
            return partition
        if match[1] or not (day := as_day(partition)):
            raise UsageError(
                f"the partition {shown(partition)} cannot stand for {match[0]} in the fetch command."
            )
        return (day + timedelta(days=match[2] == "next_date")).strftime(match[3] or "%Y-%m-%d")

    return _PLACEHOLDER.sub(value, argument)


def _run(command: list[str], home: Path, seconds: float) -> int:
    process = subprocess.Popen(
        command,
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    logger = threading.Thread(target=_log_lines, args=[process.stdout], daemon=True)
    logger.start()
    try:
        return process.wait(seconds)
    finally:
        with suppress(ProcessLookupError):  # Whatever it started must not go on writing to the folder.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        logger.join(5)


def _log_lines(output: IO[bytes]) -> None:
    with output:
        while line := output.readline(_LONGEST_LINE):
            log.info("fetch: %s", one_line(line.decode(errors="replace").rstrip()))
