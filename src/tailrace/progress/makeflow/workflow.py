"""The state of a makeflow workflow, kept up to date from its log's records."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tailrace.progress.estimate.activity import RECENT_EVENTS, mean_parallelism
from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.makeflow.records import COUNTS, NODE, STATE, TIME, Marker, Section, to_seconds
from tailrace.progress.snapshot import (
    COMPLETE,
    FAILED,
    RATE_EVENTS,
    RUNNING,
    WAITING,
    Counts,
    State,
    per_minute,
)

_NODE = np.dtype([("state", "i1"), ("since", "f8"), ("seconds", "f8"), ("category", "i4"), ("gate", "i4")])


class Workflow:
    def __init__(self) -> None:
        # `since` is the time of a node's last event, and `seconds` adds up its tries that have ended.
        self._nodes = np.zeros(0, _NODE)
        self._total = 0
        self._categories = {b"default": 0}
        self._gates: dict[tuple[int, ...], int] = {(): 0}
        self._has_dependencies = False
        self._has_markers = False
        self._attempt_is_real = False  # False while it has only reset jobs, which a cleaning does too.
        self._last_counts: Counts | None = None
        self._recent = np.empty((0, COUNTS + 6), np.int64)
        self._peak = 0
        self.commands: dict[int, bytes] = {}
        self.started_at: float | None = None
        self.end: Marker | None = None
        self.was_cleaned = False  #: Whether `makeflow --clean` has run since a job last started.
        self.last_time = 0.0
        self.completions = 0  #: In this attempt.
        self._failures = 0

    def apply(self, section: Section) -> None:
        self._apply_structure(section)
        if len(section.events):
            self._apply_events(section.events)
        if section.marker:
            self._apply_marker(section.marker)
        self.last_time = max(self.last_time, section.last_comment_time)

    def _apply_structure(self, section: Section) -> None:
        last = max([-1, *section.commands, *section.categories, *section.parents])
        self._resize(max(self._total, last + 1))
        self.commands |= section.commands
        self._has_dependencies |= bool(section.parents)
        codes = {
            name: self._categories.setdefault(name.strip().strip(b'"') or b"default", len(self._categories))
            for name in dict.fromkeys(section.categories.values())
        }
        categories = list(map(codes.__getitem__, section.categories.values()))
        gates = [self._gates.setdefault(parents, len(self._gates)) for parents in section.parents.values()]
        self._nodes["category"][list(section.categories)] = categories
        self._nodes["gate"][list(section.parents)] = gates

    def _resize(self, total: int) -> None:
        self._total = total
        if total > len(self._nodes):
            grown = np.zeros(max(total, 2 * len(self._nodes)), _NODE)
            grown[: len(self._nodes)] = self._nodes
            self._nodes = grown

    def _apply_marker(self, marker: Marker) -> None:
        # A cleaning writes COMPLETED with no STARTED before it.
        is_cleaning = marker.name == "COMPLETED" and (self.end is not None or not self._attempt_is_real)
        self.was_cleaned |= is_cleaning
        if is_cleaning and self.end:
            self.last_time = marker.time
            return
        # A run that gives up before it starts writes only its end marker.
        if marker.name == "STARTED" or self._is_between_attempts():
            self._begin_attempt(marker.time)
        self._attempt_is_real = marker.name == "STARTED"
        self.end = None if marker.name == "STARTED" else marker
        self._has_markers = True
        self.last_time = marker.time

    def _is_between_attempts(self) -> bool:
        return self.started_at is None or self.end is not None

    def _begin_attempt(self, time: float) -> None:
        self.started_at, self.end = time, None
        self.completions = self._failures = self._peak = 0
        self._recent = self._recent[:0]

    def _apply_events(self, events: NDArray[np.int64]) -> None:
        times = to_seconds(events[:, TIME])
        if self._is_between_attempts():
            self._begin_attempt(float(times[0]))
        if (events[:, STATE] != WAITING).any():
            self._attempt_is_real, self.was_cleaned = True, False
        self._resize(int(events[:, -1].max()))
        order = np.argsort(events[:, NODE], kind="stable")
        self._apply_by_node(events[order, NODE], events[order, STATE], times[order])
        self._last_counts = Counts(*events[-1, COUNTS:].tolist())
        self._total = self._last_counts.total  # It falls if rules are removed between attempts.
        self._recent = np.concatenate([self._recent, events[-RECENT_EVENTS:]])[-RECENT_EVENTS:]
        self._peak = max(self._peak, int(events[:, COUNTS + RUNNING].max()))
        self.completions += int(np.count_nonzero(events[:, STATE] == COMPLETE))
        self._failures += int(np.count_nonzero(events[:, STATE] == FAILED))
        self.last_time = float(times[-1])

    def _apply_by_node(
        self, nodes: NDArray[np.int64], states: NDArray[np.int64], times: NDArray[np.float64]
    ) -> None:
        """Take events that are grouped by node, each node's in the order of the log."""
        firsts = np.flatnonzero(np.diff(nodes, prepend=-1))
        lasts = np.append(firsts[1:], len(nodes)) - 1
        touched = self._nodes[nodes[firsts]]
        earlier_attempt = touched["since"] < self.started_at
        was_running, since = np.roll(states == RUNNING, 1), np.roll(times, 1)
        was_running[firsts] = (touched["state"] == RUNNING) & ~earlier_attempt
        since[firsts] = touched["since"]
        # A job that was left running by a killed makeflow is reset to waiting, perhaps days later.
        spent = np.where(was_running & (states != WAITING), np.maximum(times - since, 0), 0)
        touched["seconds"] = np.where(earlier_attempt, 0, touched["seconds"]) + np.add.reduceat(spent, firsts)
        touched["state"], touched["since"] = states[lasts], times[lasts]
        self._nodes[nodes[firsts]] = touched

    @property
    def counts(self) -> Counts | None:
        if self._last_counts is None and self._total:
            return Counts(self._total, 0, 0, 0, 0, self._total)
        return self._last_counts

    @property
    def restarts(self) -> int:
        """Every failure of this attempt was followed by another try, except those that still stand."""
        return max(self._failures - (self._last_counts.failed if self._last_counts else 0), 0)

    @property
    def state(self) -> State:
        counts = self.counts or Counts(0, 0, 0, 0, 0, 0)
        if self.started_at is None:
            return "waiting"
        if self.end is None:
            # With no markers (before version 3.3), only the counts can show that nothing more will run.
            is_stuck = counts.failed or counts.aborted or not counts.waiting
            if self._has_markers or counts.running or not is_stuck:
                return "running"
        marker = self.end.name if self.end else None
        if marker == "ABORTED" or (counts.aborted and marker != "FAILED"):
            return "aborted"
        # Makeflow also writes COMPLETED when jobs failed or could never start, so the counts decide.
        return "completed" if marker != "FAILED" and 0 < counts.complete == counts.total else "failed"

    def current_rate(self) -> float | None:
        window = self._recent[-RATE_EVENTS:]
        if not len(window):
            return None
        first, last = to_seconds(window[[0, -1], TIME]).tolist()
        return per_minute(int(np.count_nonzero(window[1:, STATE] == COMPLETE)), last - first)

    def jobs(self, now: float) -> Jobs:
        nodes = self._nodes[: self._total]
        age = np.where(nodes["state"] == RUNNING, np.maximum(now - nodes["since"], 0), 0)
        return Jobs(
            state=nodes["state"].copy(),
            seconds=nodes["seconds"] + age,
            started=nodes["since"] - nodes["seconds"],
            category=nodes["category"].copy(),
            category_names=[name.decode(errors="replace") for name in self._categories],
            gate=nodes["gate"].copy(),
            gates=list(self._gates) if self._has_dependencies else None,
            slots=max(self._peak, 1) if self._has_dependencies else self._mean_parallelism(now),
        )

    def _mean_parallelism(self, now: float) -> float:
        """For a log with no dependencies."""
        running = self._recent[:, COUNTS + RUNNING]
        if not running.any():
            return 1.0
        spans = np.diff(to_seconds(self._recent[:, TIME]), append=now)
        spans[self._recent[:, COUNTS + WAITING] == 0] = 0
        return mean_parallelism(running.astype(float), spans)
