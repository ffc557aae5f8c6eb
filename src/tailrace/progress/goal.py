"""When a wait is over: the one check behind the monitor, the sensor and its trigger."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from tailrace.progress import views
from tailrace.progress.snapshot import Snapshot
from tailrace.sdk.errors import TailraceError, UsageError, shown
from tailrace.sdk.summary import format_duration


class WorkFailed(TailraceError):
    """The work that was waited for has failed, was aborted or has stalled."""


@dataclass(frozen=True)
class Goal:
    percent: float = 100
    stall_seconds: float | None = None
    started_after: float | None = None  #: Unix seconds.
    ended_after: float | None = None  #: The start of a scheduled DAG run's interval, in Unix seconds.

    def __post_init__(self) -> None:
        if not 0 < self.percent <= 100:
            raise UsageError(f"percent must be above 0 and at most 100, not {self.percent:g}.")
        if self.stall_seconds is not None and not self.stall_seconds > 0:
            raise UsageError(f"the stall limit must be above 0 seconds, not {self.stall_seconds:g}.")

    def without_earlier_run(self, snapshot: Snapshot) -> Snapshot:
        """Hide a run from before the wait, so that yesterday's end does not pass for today's."""
        if snapshot.started_at is None:
            return snapshot
        if self.started_after is not None and snapshot.started_at < self.started_after:
            message = f"no run has started since {_in_utc(self.started_after)}"
        elif self.ended_after is not None and (last := _last_sign_of_life(snapshot)) < self.ended_after:
            verb = "fell silent" if snapshot.is_silent else "ended"
            message = (
                f"the last run {verb} at {_in_utc(last)}, before this DAG run's interval began at "
                f"{_in_utc(self.ended_after)}. Set accept_earlier_run=True if that run should count"
            )
        else:
            return snapshot
        return Snapshot(snapshot.name, message=message, kind=snapshot.kind)

    def is_met(self, snapshot: Snapshot) -> bool:
        """False while it is worth waiting. Raises `WorkFailed` once it is not."""
        if snapshot.state in ("failed", "aborted"):
            raise WorkFailed(views.failure(snapshot))
        if snapshot.state != "running":
            return snapshot.state == "completed"
        # At 100 % the jobs are done, but the run may not be, so the end is waited for.
        # The margin allows for rounding: 100 * (29 / 100) is a little less than 29.
        if self.percent < 100 and 100 * (snapshot.share_done or 0) >= self.percent - 1e-9:
            return True
        if self.stall_seconds is not None and (idle := snapshot.idle_seconds or 0) > self.stall_seconds:
            raise WorkFailed(
                f"{snapshot.name}: stalled, with no event for {format_duration(idle)} "
                f"(the limit is {format_duration(self.stall_seconds)}). Check that it is still running."
            )
        return False


def _last_sign_of_life(snapshot: Snapshot) -> float:
    if not (snapshot.has_ended or snapshot.is_silent):
        return math.inf
    return (snapshot.started_at or 0) + (snapshot.elapsed_seconds or 0) - (snapshot.idle_seconds or 0)


def _in_utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(" ", "seconds")


def unix_time(moment: datetime | str | None, zone: tzinfo | None = None) -> float | None:
    """A date or time, in ISO 8601 if it is text. One that names no zone is in `zone`, or else local."""
    if not moment:
        return None
    try:
        parsed = datetime.fromisoformat(moment.strip()) if isinstance(moment, str) else moment
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"{shown(moment)} is not a time. Write it like 2026-03-01T22:00+01:00.") from None
