"""How far some work has come, in the one form that every source gives and every view takes."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, Literal, Protocol, TypeAlias

State: TypeAlias = Literal["waiting", "running", "completed", "failed", "aborted"]
END_STATES = ("completed", "failed", "aborted")
#: What changes in a snapshot when its sensor ends before the work does: these figures would go stale.
UNWATCHED: dict[str, Any] = {
    "is_watched": False,
    "eta_seconds": None,
    "idle_seconds": None,
    "current_per_minute": None,
    "is_silent": False,
}
#: JSON that a source updates at each poll. A new source that is given it keeps its rates and idle time.
Memory: TypeAlias = dict[str, float]

#: A job's states, numbered as makeflow numbers them and ordered as the fields of `Counts`.
WAITING, RUNNING, COMPLETE, FAILED, ABORTED = range(5)

#: Each version has only added keys, so the defaults of `Snapshot` are all it takes to read a stored one.
FORMAT_VERSION = 3
#: The XComs in which the sensor publishes its snapshot and why it failed, and the UI finds them.
XCOM_KEY, XCOM_ERROR_KEY = "progress", "progress_error"
#: A snapshot goes into XCom at every poll, so it names no more failed jobs or categories than this.
MAX_LISTED = 200
#: For the same reason, a command or an error is cut off after this many characters.
MAX_TEXT = 200
MAX_JOBS = 10_000_000
#: The current rate is taken over this many starts and ends of jobs, as `makeflow_monitor` takes it.
RATE_EVENTS = 250


@dataclass(frozen=True)
class Counts:
    waiting: int
    running: int
    complete: int
    failed: int
    aborted: int
    total: int

    @classmethod
    def of(cls, states: Iterable[int]) -> Counts:
        tally = Counter(states)
        return cls(*[*(tally[state] for state in range(ABORTED + 1)), tally.total()])


@dataclass(frozen=True)
class Category:
    """One kind of job: a makeflow category, a Snakemake rule, a Nextflow process, a stage or a task."""

    name: str
    counts: Counts
    share_done: float | None  #: None if the total is unknown. `counts` then holds the jobs seen so far.
    mean_seconds: float | None = None  #: Of the jobs that have completed.
    note: str = ""  #: Shown in place of the bar, for a stage that has no shards to run.
    cached: int = 0
    ignored: int = 0


@dataclass(frozen=True)
class Snapshot:
    """None stands for unknown. Times are Unix seconds; times and rates are those of the latest attempt."""

    name: str
    state: State = "waiting"
    counts: Counts | None = None
    share_done: float | None = None  #: From 0 to 1.
    started_at: float | None = None
    elapsed_seconds: float | None = None
    idle_seconds: float | None = None  #: Since the last event, while running.
    eta_seconds: float | None = None  #: Time left.
    current_per_minute: float | None = None
    average_per_minute: float | None = None
    categories: Sequence[Category] = ()
    failed_nodes: Sequence[int | str] = ()
    failed_commands: Mapping[str, str] = field(default_factory=dict)
    message: str = ""  #: What it waits for, or why it ended as it did.
    kind: str = ""  #: `makeflow`, `snakemake`, `nextflow`, `tailrace` or `airflow`.
    failed_outputs: Mapping[str, str] = field(default_factory=dict)  #: The files that each was to make.
    failed_logs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    restarts: int | None = None  #: How often a job that failed was started again.
    is_watched: bool = True  #: False if the work went on, and this is the last that was seen of it.
    is_silent: bool = False  #: It has logged nothing for far longer than its jobs take, and may have died.
    cached: int = 0  #: Complete jobs whose results an earlier run had left.
    ignored: int = 0  #: Failed jobs that the workflow tolerates.
    failed_folders: Mapping[str, str] = field(default_factory=dict)  #: The work folder of each.

    @property
    def has_ended(self) -> bool:
        return self.state in END_STATES

    @property
    def ended_at(self) -> float | None:
        if not self.has_ended or self.started_at is None or self.elapsed_seconds is None:
            return None
        return self.started_at + self.elapsed_seconds

    def unwatched(self) -> Snapshot:
        """This snapshot as it should stay on show once nothing updates it."""
        return self if self.has_ended else replace(self, **UNWATCHED)

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION} | _plain(asdict(self) | {"ended_at": self.ended_at})


class Source(Protocol):
    def poll(self) -> Snapshot:
        """Look again. This may block on I/O."""


def per_minute(jobs: float, seconds: float) -> float | None:
    return 60 * jobs / seconds if seconds > 0 else None


def first_few(names: Sequence[str], limit: int = 3) -> str:
    """Such as `a, b, c and 7 more`."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(name[:MAX_TEXT] for name in names[:limit]) + more


def idle_seconds(memory: Memory, seen: object, now: float, changed_at: float | None = None) -> float:
    """How long `seen` has stayed the same, for sources that have no log of events."""
    digest = zlib.crc32(repr(seen).encode())
    if memory.get("digest") != digest:
        memory.update(digest=digest, last_change=now if changed_at is None else changed_at)
    return max(now - memory["last_change"], 0.0)


def combined(name: str, snapshots: Sequence[Snapshot]) -> Snapshot:
    """Several workflows that run side by side, as one. Counts and time left need those of every workflow."""
    states = {snapshot.state for snapshot in snapshots}
    state: State = "failed" if "failed" in states else "aborted" if "aborted" in states else "running"
    state = states.pop() if len(states) == 1 else state
    tallies = [astuple(snapshot.counts) for snapshot in snapshots if snapshot.counts]
    counts = Counts(*map(sum, zip(*tallies, strict=True))) if len(tallies) == len(snapshots) else None

    def known(figure: str) -> list[float]:
        return [value for snapshot in snapshots if (value := getattr(snapshot, figure)) is not None]

    share = None
    if counts and len(known("share_done")) == len(snapshots):
        share = counts.complete / counts.total if counts.total and state != "completed" else 1.0
    started_at = min(known("started_at"), default=None)
    ends = [s.started_at + (s.elapsed_seconds or 0) for s in snapshots if s.started_at is not None]
    return Snapshot(
        name,
        state,
        counts,
        share_done=share,
        started_at=started_at,
        elapsed_seconds=None if started_at is None else max(ends) - started_at,
        idle_seconds=min(known("idle_seconds"), default=None),
        eta_seconds=max(known("eta_seconds")) if len(known("eta_seconds")) == len(snapshots) else None,
        current_per_minute=sum(known("current_per_minute")) or None,
        average_per_minute=sum(known("average_per_minute")) or None,
        is_silent=any(snapshot.is_silent for snapshot in snapshots),
        cached=sum(snapshot.cached for snapshot in snapshots),
        ignored=sum(snapshot.ignored for snapshot in snapshots),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return round(value, 6) if isinstance(value, float) else value
