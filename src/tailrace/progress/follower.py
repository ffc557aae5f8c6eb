"""Follow a workflow of any kind: find its logs, choose the run to show, and choose one to learn from."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import ClassVar

from tailrace.progress.log_file import LogFile
from tailrace.progress.log_parser import LogParser
from tailrace.progress.snapshot import Snapshot
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, PathLike, locate

#: What a log's name gains when it is rotated.
ROTATION = re.compile(r"\.[1-9]$")
#: How many earlier logs are searched for a run to learn from.
_LOGS_TO_LEARN_FROM = 9


class Follower(ABC):
    """Each poll reads only what was added, unless the file was truncated or replaced.

    `history` is an earlier run of the workflow, which sharpens the time left; by default it is one of the
    folder's own earlier runs. With `at_last_event`, the present is the log's last timestamp, for replays.
    """

    parser_type: ClassVar[type[LogParser]]

    def __init__(
        self, path: PathLike, *, history: PathLike | None = None, at_last_event: bool = False
    ) -> None:
        self.path = locate(path)
        self._at_last_event = at_last_event
        self._files: dict[object, LogFile] = {}
        self._followed: LogFile | None = None  # The run that was going on at the last poll.
        self._history = None if history is None else self._read_history(locate(history))

    @classmethod
    @abstractmethod
    def logs_at(cls, path: Location) -> list[Location]:
        """The logs that a path stands for, newest first."""

    def exists(self) -> bool:
        return bool(self.logs_at(self.path))

    def poll(self, now: float | None = None) -> Snapshot:
        """The workflow's progress at `now` (Unix seconds). It is `waiting` until there is a log."""
        logs: list[Location] = self.logs_at(self.path)
        try:
            if file := self._choose(logs):
                snapshot = file.snapshot(str(self.path), time.time() if now is None else now)
                self._followed = file if snapshot.state == "running" else None
                return snapshot
        except FileNotFoundError:  # A log was deleted or renamed while it was being read.
            pass
        except InputError:
            if all(log.exists() for log in logs):
                raise
        self._files, self._followed = {}, None
        return Snapshot(str(self.path), message="the log does not exist yet", kind=self.parser_type.kind)

    def _read_history(self, path: Location) -> LogParser:
        if not path.exists():
            raise InputError(path, "no such file.")
        if earlier := _best_to_learn_from(self._read_once(self.logs_at(path))):
            return earlier
        program = self.parser_type.kind.capitalize()
        raise InputError(path, f"found no {program} run here that came far enough to learn from.")

    def _read_once(self, logs: list[Location]) -> Iterator[LogParser]:
        for log in islice(logs, _LOGS_TO_LEARN_FROM):
            file = LogFile(log, self.parser_type, is_replay=True)
            file.read(log)
            yield file.parser

    def _choose(self, logs: list[Location]) -> LogFile | None:
        """The newest log that is a run, or may become one."""
        known, self._files = self._files, {}
        for log in logs:
            if self._read(log, known).parser.is_run:
                break
        if not self._files:
            return None
        *later, last = self._files.values()
        candidates = (
            f for f in later if not (last.parser.is_run and f.parser.is_passed_over_for(last.parser))
        )
        chosen = next(candidates, last)
        if self._followed and self._followed is not chosen:
            # A second run beside the one that is being followed must not give its result in that one's place.
            moved = next((log for log in logs if known.get(_identity(log)) is self._followed), None)
            if moved and _runs_beside(self._read(moved, known).parser, chosen.parser):
                chosen = self._followed
        if chosen.needs_history:
            earlier = self._read_once(logs[logs.index(chosen.path) + 1 :])
            alike = filter(chosen.parser.can_learn_from, earlier)
            chosen.learn_from(self._history or _best_to_learn_from(alike))
        return chosen

    def _read(self, log: Location, known: dict[object, LogFile]) -> LogFile:
        identity = _identity(log)
        file = known.get(identity) or LogFile(log, self.parser_type, is_replay=self._at_last_event)
        self._files[identity] = file
        file.read(log)
        return file


def _identity(log: Location) -> object:
    """It stays the same when a log on a disk is rotated, so that the log is not read again."""
    return (ROTATION.sub("", log.name), log.stat().st_ino) if isinstance(log, Path) else str(log)


def _runs_beside(earlier: LogParser, later: LogParser) -> bool:
    if earlier.run.state == "running" and earlier.is_alive is not None:
        return earlier.is_alive
    return (earlier.run.started_at or 0) < (later.run.started_at or 0) < earlier.run.last_time


def _best_to_learn_from(newest_first: Iterable[LogParser]) -> LogParser | None:
    useful = (parser for parser in newest_first if parser.worth_as_history)
    return max(useful, key=lambda parser: parser.worth_as_history, default=None)
