"""Run a feed's `fetch` command, which fills a partition's landing folder."""

from __future__ import annotations

import errno
import logging
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import Request
from tailrace.runner.fetched_files import move_in
from tailrace.sdk.errors import TransientError, UsageError, one_line, shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.storage.scratch import remove_local, scratch_folder, temporary_path
from tailrace.store.locks import exclusive

log = logging.getLogger(__name__)

# Other braces stay as they are, since arguments may hold JSON or awk.
_PLACEHOLDER = re.compile(r"\{(folder|partition)\}|\{(date|next_date|start|end)(?::([^{}]*))?\}")
_LONGEST_LINE = 8192
#: A mistyped command may have a secret for its first word, so no message quotes it.
CANNOT_START = "Its first item must be a program alone, with no arguments or variables"


def fetch(workspace: Workspace, feed: Feed, request: Request) -> None:
    """Replace the files of the last fetch with those that the command writes now, if it ends well."""
    partition = request.partition
    target = workspace.landing / feed.name / partition
    with exclusive(workspace, workspace.own_state("fetching") / feed.name / partition):
        if not Survey(workspace, feed).find_input(request).is_fetch_due:  # Another run has just fetched it.
            return
        started = datetime.now(feed.period.zone).replace(tzinfo=None)
        with _empty_folder(target) as folder:
            _fill(workspace, feed, partition, folder)
            move_in(folder, target, started.isoformat())


@contextmanager
def _empty_folder(target: Location) -> Iterator[Path]:
    if not isinstance(target, Path):
        with scratch_folder() as scratch:
            yield scratch
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = temporary_path(target.parent, ".fetch.")  # On the same disk, so that its files can be renamed.
    folder.mkdir()
    try:
        yield folder
    finally:
        remove_local(folder)


def _fill(workspace: Workspace, feed: Feed, partition: str, folder: Path) -> None:
    command = [_with_values(argument, feed, partition, folder) for argument in feed.fetch]
    what = f"{feed.name} {partition}: the fetch command"
    log.info("Fetching %s %s.", feed.name, partition)
    try:
        status = _run(command, workspace.home, feed.fetch_minutes * 60)
    except OSError as error:
        advice = f"{CANNOT_START}. It is looked for from {workspace.home}."
        advice = "Begin a script with a line such as #!/bin/sh." if error.errno == errno.ENOEXEC else advice
        is_lasting = error.errno in (
            errno.ENOEXEC,
            errno.ENOENT,
            errno.EACCES,
            errno.ENOTDIR,
            errno.ENAMETOOLONG,
        )
        kind = UsageError if is_lasting else TransientError
        raise kind(f"{what} cannot be started ({error.strerror}). {advice}") from None
    except subprocess.TimeoutExpired:
        limit = f"{feed.fetch_minutes:g} minutes, the feed's fetch_minutes"
        raise TransientError(f"{what} had not ended after {limit}, and was stopped.") from None
    if status:
        raise TransientError(f"{what} exited with {status}. Nothing that it wrote was kept.")


def _with_values(argument: str, feed: Feed, partition: str, folder: Path) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] == "folder":
            return str(folder)
        if match[1] and not partition.startswith("-"):  # The command would take it for a flag.
            return partition
        if match[1] or not feed.period.has(partition):
            raise UsageError(
                f"the partition {shown(partition)} cannot stand for {match[0]} in the fetch command."
            )
        start, end = feed.period.bounds(partition)
        next_date = max(end, start + timedelta(days=1))
        moment = {"date": start, "next_date": next_date, "start": start, "end": end}[match[2]]
        if match[3]:
            return moment.strftime(match[3])
        return moment.isoformat() if match[2] in ("start", "end") else moment.date().isoformat()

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
