"""The source for a path that a user gives, which may be makeflow's or Snakemake's."""

from __future__ import annotations

import re

from tailrace.progress.makeflow.log import MakeflowLog
from tailrace.progress.snakemake.log import LOG_ENDING, SnakemakeLog
from tailrace.progress.snapshot import Snapshot
from tailrace.progress.tail import Tail
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, PathLike, locate

_SNAKEMAKE_LINE = re.compile(
    rb"(Building DAG of jobs|Assuming unrestricted|^SNAKEMAKE$|Job stats:|Config file |Using .*profile)",
    re.MULTILINE,
)
_MAKEFLOW_LINE = re.compile(rb"\s*(#|\d+\s+\d+\s)")


class WorkflowLog:
    """Decides between the two once the path exists, since a workflow may not have started yet."""

    def __init__(
        self, path: PathLike, *, history: PathLike | None = None, at_last_event: bool = False
    ) -> None:
        self.path = locate(path)
        self._history, self._at_last_event = history, at_last_event
        self._log: MakeflowLog | SnakemakeLog | None = None
        if history is not None:
            if not (earlier := locate(history)).exists():
                raise InputError(earlier, "no such file.")
            self._open(_kind_of(self.path) or _kind_of(earlier) or MakeflowLog)

    def _open(self, kind: type[MakeflowLog | SnakemakeLog] | None) -> None:
        if kind:
            self._log = kind(self.path, history=self._history, at_last_event=self._at_last_event)

    def _decided(self) -> MakeflowLog | SnakemakeLog | None:
        if self._log is None:
            self._open(_kind_of(self.path))
        return self._log

    def exists(self) -> bool:
        return log.exists() if (log := self._decided()) else self.path.exists()

    def poll(self, now: float | None = None) -> Snapshot:
        if log := self._decided():
            return log.poll(now)
        message = "the log has no events yet" if self.path.exists() else "the log does not exist yet"
        return Snapshot(str(self.path), message=message)


def _kind_of(path: Location) -> type[MakeflowLog | SnakemakeLog] | None:
    """None while the path does not tell."""
    if LOG_ENDING in path.name or path.is_dir():
        return SnakemakeLog
    if ".makeflowlog" in path.name or (path.exists() and not path.is_file()):
        return MakeflowLog
    try:
        _, head = next(Tail(path).read(), (0, b"")) if path.exists() else (0, b"")
    except FileNotFoundError:
        return None
    if not head.strip():
        return None
    return SnakemakeLog if not _MAKEFLOW_LINE.match(head) and _SNAKEMAKE_LINE.search(head) else MakeflowLog
