"""One look at what a sensor waits for. The sensor and its trigger share this code."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tailrace.progress import views
from tailrace.progress.goal import Goal
from tailrace.progress.snapshot import END_STATES, UNWATCHED, Snapshot, Source, combined
from tailrace.sdk.errors import TailraceError, TransientError, explain

_LOG_AT_LEAST_EVERY = 60


@dataclass(frozen=True)
class Look:
    """The result of one look, in JSON values. `message` says why the work failed, or else how it stands."""

    outcome: Literal["waiting", "done", "failed", "timed out"]
    message: str
    progress: dict[str, Any] | None = None


class Waiter:
    """Waits until every source has met the goal, or one has failed."""

    def __init__(
        self, open_sources: Callable[[], Sequence[Source]], goal: Goal, log: logging.Logger | Any
    ) -> None:
        self._open_sources, self._goal, self._log = open_sources, goal, log
        self._sources: Sequence[Source] = ()
        self._logged: tuple[object, float] = (None, -math.inf)

    def look(self) -> Look:
        """This blocks on I/O."""
        progress = None
        try:
            self._sources = self._sources or self._open_sources()
            snapshots = [self._goal.without_earlier_run(source.poll()) for source in self._sources]
            progress, message = _as_json(snapshots), "\n".join(map(views.one_line, snapshots))
            self._log_news(message, [(s.state, s.counts, s.message) for s in snapshots])
            # A list, not a generator: `all` would stop at a running source, and miss a failed one after it.
            met = [self._goal.is_met(snapshot) for snapshot in snapshots]
            return Look("done" if all(met) else "waiting", message, progress)
        except Exception as error:
            if (cause := explain(error)) is None:
                raise
            if isinstance(error, TailraceError) and not isinstance(error, TransientError):
                return Look("failed", cause, progress)
            # A wait of hours should outlast storage that is unreachable for a minute.
            self._log_news(message := f"Could not look, and will try again: {cause}", cause)
            return Look("waiting", message)

    def _log_news(self, message: str, news: object) -> None:
        if news != self._logged[0] or time.monotonic() - self._logged[1] >= _LOG_AT_LEAST_EVERY:
            self._log.info("%s", message)
            self._logged = news, time.monotonic()


def unwatched(progress: dict[str, Any]) -> dict[str, Any]:
    """A look's `progress` as it should stay on show once the sensor has ended."""
    logs = {"logs": list(map(unwatched, progress["logs"]))} if "logs" in progress else {}
    return progress | logs | ({} if progress["state"] in END_STATES else UNWATCHED)


def _as_json(snapshots: Sequence[Snapshot]) -> dict[str, Any]:
    if len(snapshots) == 1:
        return snapshots[0].to_json()
    whole = combined(f"{len(snapshots)} logs", snapshots)
    return whole.to_json() | {"logs": [snapshot.to_json() for snapshot in snapshots]}
