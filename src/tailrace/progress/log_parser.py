"""What a kind of workflow supplies: a parser of its log. The follower and the estimator are shared."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, Self

from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.snapshot import Snapshot, State
from tailrace.sdk.storage.locations import Location

#: Found in output that was captured from a terminal, and in what a pipeline logs.
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


class RunState(Protocol):
    """A run as far as its log has been read. Times are the log's own, read in this machine's time zone."""

    @property
    def state(self) -> State: ...
    @property
    def started_at(self) -> float | None: ...
    @property
    def last_time(self) -> float: ...


class LogParser(ABC):
    """Takes the lines of one log, in order, and tells how its run stands."""

    kind: ClassVar[str]
    #: The line that closes a log. It counts even if a copy of the log has lost its last line ending.
    closing_line: ClassVar[re.Pattern[bytes]]
    has_local_times: ClassVar[bool] = True  #: False if the log's times do not depend on a time zone.
    has_stable_job_order: ClassVar[bool] = False  #: Whether job N of an earlier run is job N of this one.

    def __init__(self, path: Location) -> None:
        self.path = path
        self.is_alive: bool | None = None  #: What `look_for_process` last found.
        self.earlier: Self | None = None  #: The run that this one learns from.

    @property
    @abstractmethod
    def run(self) -> RunState: ...

    @abstractmethod
    def parse(self, first_line: int, block: bytes) -> None:
        """Take whole lines."""

    @abstractmethod
    def jobs(self, now: float) -> Jobs | None:
        """The jobs for the estimator, once the log tells of them."""

    @abstractmethod
    def describe(self, snapshot: Snapshot, jobs: Jobs | None) -> Snapshot:
        """Add counts, rates, failed jobs and a message to a snapshot that has its state and times."""

    @abstractmethod
    def look_for_process(self) -> bool | None:
        """Whether the workflow's process is alive. None if this machine cannot tell."""

    def cause_of_death(self, silent_seconds: float) -> str | None:
        """Why a run that has logged no end is over. None if it may be going on."""
        if self.is_alive is False:
            return f"{self.kind.capitalize()} is gone and logged no end, as happens when it is killed"
        return None

    @property
    def last_progress(self) -> float:
        """The time of the end, or of the last line that did more than show that the workflow is alive."""
        return self.run.last_time

    @property
    def has_job_times(self) -> bool:
        """False if the log does not say when its jobs start and end, so that no time left follows."""
        return True

    @property
    def is_run(self) -> bool:
        """False while this may be the log of another command, or of a start that came to nothing."""
        return True

    def is_passed_over_for(self, run: Self) -> bool:
        """Whether this log, which `is_run` does not vouch for, leaves an earlier run as the one to show."""
        return False

    @property
    def worth_as_history(self) -> float:
        """Higher for a run that tells more about later ones, and 0 if it tells nothing."""
        return 1

    def can_learn_from(self, earlier: Self) -> bool:
        return True

    @property
    def is_ready_to_learn(self) -> bool:
        """Whether enough has been read for `can_learn_from`."""
        return True

    def jobs_as_history(self) -> Jobs | None:
        return self.jobs(self.run.last_time)
