"""The source for a path that a user gives, which may be makeflow's, Snakemake's or Nextflow's."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tailrace.progress.follower import Follower
from tailrace.progress.makeflow import log as makeflow
from tailrace.progress.makeflow.parser import LOG_ENDING as MAKEFLOW_ENDING
from tailrace.progress.nextflow import log as nextflow
from tailrace.progress.nextflow.records import RECORD
from tailrace.progress.snakemake.log import SnakemakeLog
from tailrace.progress.snakemake.parser import LOG_ENDING as SNAKEMAKE_ENDING
from tailrace.progress.snakemake.prefix import EARLY_LINE
from tailrace.progress.snapshot import Snapshot
from tailrace.progress.tail import Tail
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, PathLike, locate

_KINDS_BY_NAME: dict[str, type[Follower]] = {
    SNAKEMAKE_ENDING: SnakemakeLog,
    MAKEFLOW_ENDING: makeflow.MakeflowLog,
    nextflow.LOG_NAME: nextflow.NextflowLog,
}
_MAKEFLOW_START = re.compile(r"\s*(#[ \t]*(STARTED|FAILED|FILE|NODE)\s|\d+\s+\d+\s)")
_NEXTFLOW_LINE = re.compile(f"^{RECORD}", re.MULTILINE)
_SNAKEMAKE_LINE = re.compile(f"{EARLY_LINE}|Config file |Using .{{0,20}}profile", re.MULTILINE)
_HEAD = 1 << 20


class WorkflowLog:
    """Decides among the kinds once the path exists, since a workflow may not have started yet."""

    def __init__(
        self, path: PathLike, *, history: PathLike | None = None, at_last_event: bool = False
    ) -> None:
        self.path = locate(path)
        self._history, self._at_last_event = history, at_last_event
        self._followers: dict[type[Follower], Follower] = {}
        self._kind_of_file: list[type[Follower]] = []
        if history is not None:
            if not (earlier := locate(history)).exists():
                raise InputError(earlier, "no such file.")
            for kind in self._kinds() or _kinds_at(earlier):
                self._follower(kind)  # A history that cannot be used is refused before the wait.

    def _kinds(self) -> list[type[Follower]]:
        if self._kind_of_file:
            return self._kind_of_file
        kinds = _kinds_at(self.path)
        if not self.path.is_dir():  # A folder may get logs of another kind later.
            self._kind_of_file = kinds
        return kinds

    def _follower(self, kind: type[Follower]) -> Follower:
        if kind not in self._followers:
            self._followers[kind] = kind(self.path, history=self._history, at_last_event=self._at_last_event)
        return self._followers[kind]

    def exists(self) -> bool:
        return self.path.is_file() or any(self._follower(kind).exists() for kind in self._kinds())

    def poll(self, now: float | None = None) -> Snapshot:
        if snapshots := [self._follower(kind).poll(now) for kind in self._kinds()]:
            return _latest(snapshots)
        message = "the log has no events yet" if self.path.is_file() else "the log does not exist yet"
        return Snapshot(str(self.path), message=message)


def _latest(snapshots: Sequence[Snapshot]) -> Snapshot:
    """The run that began last, unless it began during another, as when a Snakemake rule runs Nextflow."""
    latest, *later = sorted(snapshots, key=lambda snapshot: snapshot.started_at or 0)
    for snapshot in later:
        is_going_on = latest.state == "running" and not latest.is_silent
        if not is_going_on and (latest.ended_at or 0) <= (snapshot.started_at or 0):
            latest = snapshot
    return latest


def _kinds_at(path: Location) -> list[type[Follower]]:
    """Empty while the path does not tell."""
    if path.is_dir():
        kinds: list[type[Follower]] = [SnakemakeLog, nextflow.NextflowLog]
        found = [kind for kind in kinds if kind.logs_at(path)]
        return [*found, makeflow.MakeflowLog] if makeflow.logs_in(path) else found
    if named := [kind for part, kind in _KINDS_BY_NAME.items() if part in path.name]:
        return named[:1]
    if not path.is_file():
        return [makeflow.MakeflowLog] if path.exists() else []  # It refuses a pipe.
    try:
        head = next(Tail(path).read(), (0, b""))[1][:_HEAD].decode(errors="replace")
    except FileNotFoundError:
        return []
    return [_kind_of_text(path, head)] if head.strip() else []


def _kind_of_text(path: Location, head: str) -> type[Follower]:
    if _MAKEFLOW_START.match(head):
        return makeflow.MakeflowLog
    nextflow_line, snakemake_line = _NEXTFLOW_LINE.search(head), _SNAKEMAKE_LINE.search(head)
    before_snakemake = head[: snakemake_line.start()] if snakemake_line else head
    if nextflow_line and nextflow_line.start() <= len(before_snakemake):
        return nextflow.NextflowLog
    if "N E X T F L O W" in before_snakemake:
        cause = "this is what Nextflow prints, not its log. Give its launch folder, or its .nextflow.log."
        raise InputError(path, cause)
    # Makeflow's parser is the strict one, so it names the first line of a file that is no log at all.
    return SnakemakeLog if snakemake_line else makeflow.MakeflowLog
