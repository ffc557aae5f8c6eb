"""Child processes that log to files, and end with all their descendants."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tailrace.sdk.errors import TailraceError

_GRACE_SECONDS = 10


class Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.name, self.log = name, log
        self.previous_log = log.with_suffix(".previous.log")
        log.parent.mkdir(parents=True, exist_ok=True)
        if log.exists():
            log.replace(self.previous_log)
        with log.open("ab") as file:  # Appending lets upkeep cut the file short while it is in use.
            # In a session of its own, so that Ctrl-C reaches only the parent, which stops things in order.
            self.process = subprocess.Popen(
                command,
                env=environment,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def failure(self) -> TailraceError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-15:]
        heading = f"Airflow's {self.name} stopped with status {self.process.returncode}. {self.log} ends:"
        return TailraceError("\n  ".join([heading, *last_lines]))

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def family(self) -> set[psutil.Process]:
        """The process and its descendants, those that it has orphaned included."""
        found: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid:
                    found |= {process, *process.children(recursive=True)}
        return {process for process in found if _is_running(process)}


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def stop(children: Sequence[Child]) -> None:
    """Ask every process to end, and kill those that have not in time."""
    processes = {process for child in children for process in child.family()}
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    while left := {*filter(_is_running, processes), *(p for child in children for p in child.family())}:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    for child in children:
        child.process.wait()
