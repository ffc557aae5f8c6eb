"""Run a feed's `fetch` command, which fills a partition's landing folder."""

from __future__ import annotations

import errno
import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.sources import FETCHED_FILE
from tailrace.sdk.errors import TailraceError, TransientError, UsageError, one_line, shown
from tailrace.sdk.partitions import as_day
from tailrace.sdk.storage.atomic import copy_file, locked, sync
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.scratch import remove_local, scratch_folder, temporary_path
from tailrace.sdk.storage.stored import Stored

log = logging.getLogger(__name__)

# Other braces stay as they are, since arguments may hold JSON or awk.
_PLACEHOLDER = re.compile(r"\{(folder|partition)\}|\{(date|next_date)(?::([^{}]*))?\}")
_UPLOAD_MARKER = ".fetching.part"
_LONGEST_LINE = 8192


class _Fetched(Stored):
    on: str  #: The day on which the command ran.
    files: list[str]  #: What it wrote. Any other file in the folder is a person's.


def is_due(workspace: Workspace, feed: Feed, partition: str) -> bool:
    """Whether a partition's folder was never filled, or was filled before its day had ended."""
    folder = workspace.landing / feed.name / partition
    names = {file.name for file in list_files(folder)}
    if not names or _UPLOAD_MARKER in names:
        return True
    fetched = _Fetched.read(folder / FETCHED_FILE)
    return bool(fetched and as_day(partition) and fetched.on <= partition < workspace.today().isoformat())


def fetch(workspace: Workspace, feed: Feed, partition: str) -> None:
    """Replace the files of the last fetch with those that the command writes now, if it ends well."""
    target = workspace.landing / feed.name / partition
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, so that on disk it can take the target's place in one step.
    with _folder_beside(target) if isinstance(target, Path) else scratch_folder() as folder:
        _fill(workspace, feed, partition, folder)
        if isinstance(target, Path):
            with locked(target.parent / ".fetch.lock"):
                _move_in(folder, target, _others_files(folder, target))
        else:
            _upload(folder, target, _others_files(folder, target))


@contextmanager
def _folder_beside(target: Path) -> Iterator[Path]:
    folder = temporary_path(target.parent, ".fetch.")
    folder.mkdir()
    try:
        yield folder
    finally:
        remove_local(folder)


def _others_files(new: Path, target: Location) -> set[str]:
    """The files in `target` that were not fetched, and must stay.

    Raises if replacing the rest would lose data.
    """
    records = [_Fetched.read(target / name) for name in (FETCHED_FILE, _UPLOAD_MARKER)]
    ours = {name for record in records if record for name in record.files}
    others = {file.name for file in list_files(target)} - ours - {FETCHED_FILE, _UPLOAD_MARKER}
    written = {file.name for file in list_files(new)} - {FETCHED_FILE}
    for name in sorted(others & written):
        raise UsageError(f"{one_line(target / name)} was not fetched, so it is not replaced. Move it first.")
    if ours and not written:
        raise TailraceError(
            f"{target}: the fetch command wrote no file this time, so the earlier files stay."
        )
    return others


def _move_in(folder: Path, target: Path, others: set[str]) -> None:
    for file in list_files(folder):
        sync(Path(str(file.path)))
    for name in others:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(target / name, folder / name, follow_symlinks=False)
        sync(folder / name)
    # Not a temporary name, which the next process would remove if this one died between the two renames.
    replaced = target.with_name(f".{target.name}.replaced.{secrets.token_hex(4)}")
    with suppress(FileNotFoundError):
        target.rename(replaced)
    folder.rename(target)
    remove_local(replaced)


def _upload(folder: Path, target: Location, others: set[str]) -> None:
    """An object store cannot rename a folder, so a marker tells runs that this one is not whole yet."""
    old = {file.name for file in list_files(target)} - others - {_UPLOAD_MARKER}
    new = {file.name for file in list_files(folder)}
    _Fetched(on="", files=sorted(old | new)).write(target / _UPLOAD_MARKER)
    for name in new:
        copy_file(folder / name, target / name)
    for name in [*(old - new), _UPLOAD_MARKER]:
        (target / name).unlink(missing_ok=True)


def _fill(workspace: Workspace, feed: Feed, partition: str, folder: Path) -> None:
    started_on = workspace.today().isoformat()
    command = [_with_values(argument, partition, folder) for argument in feed.fetch]
    what = f"{feed.name} {partition}: the fetch command {feed.fetch[0]}"
    log.info("Fetching %s %s with %s.", feed.name, partition, feed.fetch[0])
    try:
        status = _run(command, workspace.home, feed.fetch_minutes * 60)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            raise UsageError(
                f"{what} cannot be started. Begin a script with a line such as #!/bin/sh."
            ) from None
        if error.errno not in (errno.ENOENT, errno.EACCES):
            raise
        raise UsageError(
            f"{what} cannot be started ({error.strerror}). It is looked for from {workspace.home}."
        ) from None
    except subprocess.TimeoutExpired:
        limit = f"{feed.fetch_minutes:g} minutes, the feed's fetch_minutes"
        raise TransientError(f"{what} had not ended after {limit}, and was stopped.") from None
    if status:
        raise TransientError(f"{what} exited with {status}. Nothing that it wrote was kept.")
    _Fetched(on=started_on, files=[file.name for file in list_files(folder)]).write(folder / FETCHED_FILE)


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
