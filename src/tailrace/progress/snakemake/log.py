"""The source that follows a Snakemake workflow: the newest run in its folder, or one log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice

from tailrace.progress.snakemake.log_file import LogFile
from tailrace.progress.snakemake.run import Run
from tailrace.progress.snapshot import COMPLETE, Snapshot
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, PathLike, list_files, locate

LOG_ENDING = ".snakemake.log"
#: How many earlier logs of a folder are searched for a run to learn the rules' durations from.
_LOGS_TO_LEARN_FROM = 5


class SnakemakeLog:
    """Follow a workflow's folder, or one log. Each poll reads only what was added.

    In a folder it follows the newest run, and moves on when another starts. `history` is the log or folder of
    an earlier run, which sharpens the time left; by default it is one of the folder's own earlier runs. With
    `at_last_event`, the present is the log's last timestamp, for replays.
    """

    def __init__(
        self, path: PathLike, *, history: PathLike | None = None, at_last_event: bool = False
    ) -> None:
        self.path = locate(path)
        self._at_last_event = at_last_event
        self._files: dict[str, LogFile] = {}
        self._followed: LogFile | None = None
        self._history: Run | None = None
        if history is not None:
            earlier = SnakemakeLog(history)
            self._history = _fullest(earlier._newest_first(earlier._logs()))
            if self._history is None:
                raise InputError(earlier.path, "found no Snakemake run here in which a job has completed.")

    def exists(self) -> bool:
        return bool(self._logs())

    def poll(self, now: float | None = None) -> Snapshot:
        """The workflow's progress at `now` (Unix seconds). It is `waiting` until there is a log."""
        try:
            file = self._choose(self._logs())
        except (InputError, FileNotFoundError):
            if all(locate(known).exists() for known in self._files):
                raise
            self._files.clear()  # A log was deleted while it was being read.
            file = None
        if file is None:
            return Snapshot(str(self.path), message="Snakemake has written no log yet", kind="snakemake")
        present = None if self._at_last_event else time.time() if now is None else now
        return file.snapshot(str(self.path), present)

    def _logs(self) -> list[Location]:
        """Oldest first. `path` is the workflow's folder, its `.snakemake`, the folder of logs, or a log."""
        if self.path.is_file():
            return [self.path]
        if self.path.parts[-2:] == (".snakemake", "log"):
            folder = self.path
        else:
            folder = self.path / "log" if self.path.name == ".snakemake" else self.path / ".snakemake" / "log"
        return [file.path for file in list_files(folder) if file.name.endswith(LOG_ENDING)]

    def _newest_first(self, logs: list[Location]) -> Iterator[LogFile]:
        for path in reversed(logs):
            file = self._files.get(str(path)) or self._files.setdefault(str(path), LogFile(path))
            file.read()
            yield file

    def _choose(self, logs: list[Location]) -> LogFile | None:
        passed: list[LogFile] = []
        files = self._newest_first(logs)
        for file in files:
            passed.append(file)
            if file.run.has_begun:
                break
        if not passed:
            return None
        last_run = passed[-1]
        is_real = last_run.run.has_begun
        chosen = next((f for f in passed[:-1] if not (is_real and _is_no_new_run(f, last_run))), last_run)
        if chosen is not self._followed and chosen.run.state == "running":
            self._followed = chosen
            earlier = self._newest_first(logs[: len(logs) - passed.index(chosen) - 1])
            chosen.learn_from(self._history or _fullest(earlier))
        self._files = {str(file.path): file for file in passed}
        return chosen


def _is_no_new_run(later: LogFile, last_run: LogFile) -> bool:
    """Snakemake also writes a log when it is asked something about a workflow, or finds the folder locked."""
    parser, run = later.parser, last_run.run
    if parser.is_chore:
        return True
    if "cannot be locked" in later.run.cause:
        return run.state == "running" or run.last_time >= int(later.run.started_at or 0)
    return parser.is_planning and not parser.has_preamble and last_run.parser.has_preamble


def _fullest(files: Iterator[LogFile]) -> Run | None:
    """The one of the latest few runs that completed the most jobs, since a rerun does only what was left."""

    def completed(run: Run) -> int:
        return sum(job.state == COMPLETE for job in run.jobs.values())

    runs = [file.run for file in islice(files, _LOGS_TO_LEARN_FROM)]
    return max(filter(completed, runs), key=completed, default=None)
