"""Create each pod when it arrives, and remove it when it has run its time."""

from __future__ import annotations

import heapq
import math
import queue
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec

from tailrace.pods.replaying.experiment import Key, Pod
from tailrace.pods.replaying.testbed import Testbed, groups_path, pods_path
from tailrace.pods.replaying.watching import Sighting, Watcher
from tailrace.sdk import TailraceError
from tailrace.sdk.errors import shown
from tailrace.sdk.meter import Meter
from tailrace.sdk.summary import counted


@dataclass(slots=True)
class Record:
    """What became of a pod. Times are real seconds since the replay began, or NaN for what is yet to be."""

    pod: Pod
    created: float = math.nan  #: When the request was sent, as is `ended` for a pod that ran its time.
    bound: float = math.nan
    ended: float = math.nan
    node: str | None = None
    refusal: str | None = None  #: The scheduler's last reason not to place it.
    eviction: str | None = None  #: Why someone else ended it.
    uid: str = ""
    has_finalizers: bool = False
    is_due: bool = False  #: Whether its running time is over, and its removal under way.


class Player:
    """One thread keeps the clock and the records. Others send the requests, and one watches the pods."""

    def __init__(self, testbed: Testbed, meter: Meter) -> None:
        self._testbed, self._client, self._options, self._meter = (
            testbed,
            testbed.client,
            testbed.options,
            meter,
        )
        self.records = [Record(pod) for pod in testbed.experiment.pods]
        self._positions = {record.pod.key: position for position, record in enumerate(self.records)}
        self._inbox: queue.SimpleQueue[Sighting | BaseException | None] = queue.SimpleQueue()
        # Removals have their own threads, so that a burst of arrivals does not keep nodes occupied.
        self._creators, self._removers = (ThreadPoolExecutor(self._options.connections) for _ in range(2))
        #: For each PodGroup, its creation, and the number of its pods that have yet to end.
        self._groups: dict[Key, Future[Any]] = {}
        self._members = Counter(record.pod.group for record in self.records)
        self._endings: list[tuple[float, int]] = []
        self._arrived = self._waiting = self._requests = 0
        self._scheduler_answered = False
        self._began = self._last_news = 0.0

    def play(self) -> None:
        watcher = Watcher(self._client, self._testbed.selector, self._inbox.put)
        watcher.start()
        self._meter.start(len(self.records), "pods", "replay")
        self._began = time.monotonic()
        try:
            while (next_step := self._send_what_is_due()) is not None:
                self._take_news(next_step)
                if error := self._testbed.heartbeats.error:
                    raise error
        finally:
            watcher.stop()
            for pool in (self._creators, self._removers):
                pool.shutdown(cancel_futures=True)
        if untried := sum(r.node is None and r.refusal is None and r.eviction is None for r in self.records):
            raise TailraceError(
                f"the scheduler never looked at {counted(untried, 'pods')}. Did it stop? "
                "If it is only slow, raise --patience."
            )

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _arrival(self, position: int) -> float:
        return (
            self.records[position].pod.arrival / self._options.speedup
            if position < len(self.records)
            else math.inf
        )

    def _send_what_is_due(self) -> float | None:
        """Returns when to look again, or None if the replay is over."""
        now = self._now()
        while self._endings:
            due, position = self._endings[0]
            record = self.records[position]
            if due > now and record.eviction is None:
                break
            heapq.heappop(self._endings)
            if record.eviction is None:
                record.is_due = True
                self._submit(self._removers, self._remove, record)
                self._leave_group(record.pod.group)
        while self._arrival(self._arrived) <= now:
            self._arrive(self.records[self._arrived])
        next_step = min(self._arrival(self._arrived), self._endings[0][0] if self._endings else math.inf)
        if self._requests:
            return next_step
        # A waiting pod may still be placed, since up to ten seconds pass between the scheduler's tries.
        gives_up = self._last_news + self._options.patience
        if not self._scheduler_answered:
            if now >= min(gives_up, self.records[0].created + 4 * self._options.patience):
                names = " or ".join(map(shown, sorted(self._testbed.experiment.schedulers)))
                raise TailraceError(
                    f"no scheduler called {names} has looked at any pod. "
                    "Start one on this cluster, or name the one that runs there with --scheduler-name."
                )
            return min(next_step, gives_up)
        if next_step < math.inf:
            return next_step
        return gives_up if self._waiting and now < gives_up else None

    def _arrive(self, record: Record) -> None:
        key = record.pod.group
        if (group := self._testbed.experiment.groups.get(key)) and key not in self._groups:
            body = self._testbed.owned(group)
            self._groups[key] = self._submit(
                self._creators, self._client.request, "POST", groups_path(group), body
            )
        self._submit(self._creators, self._create, record, self._groups.get(key))
        self._arrived += 1
        self._waiting += 1

    def _leave_group(self, key: Key) -> None:
        """A gang scheduler keeps a group's share of its queue for as long as the PodGroup exists."""
        self._members[key] -= 1
        if not self._members[key] and key in self._groups:
            self._submit(self._removers, self._remove_group, self._groups.pop(key))

    def _submit(
        self, pool: ThreadPoolExecutor, request: Callable[..., object], *arguments: Any
    ) -> Future[Any]:
        self._requests += 1
        sent = pool.submit(request, *arguments)
        sent.add_done_callback(lambda done: self._inbox.put(None if done.cancelled() else done.exception()))
        return sent

    def _create(self, record: Record, group: Future[Any] | None) -> None:
        if group:
            group.result()
        body = self._testbed.owned(msgspec.json.decode(record.pod.body))
        record.created = self._now()
        self._client.request("POST", pods_path(record.pod.key[0]), body)

    def _remove(self, record: Record) -> None:
        path = f"{pods_path(record.pod.key[0])}/{record.pod.key[1]}"
        record.ended = self._now()
        if (
            record.has_finalizers
        ):  # A controller such as Kueue keeps such a pod, and its quota, until it is done.
            self._client.patch(
                f"{path}/status", {"metadata": {"uid": record.uid}, "status": {"phase": "Succeeded"}}
            )
        self._client.delete(path, record.uid)

    def _remove_group(self, creation: Future[Any]) -> None:
        group = creation.result()
        self._client.delete(f"{groups_path(group)}/{group['metadata']['name']}", group["metadata"]["uid"])

    def _take_news(self, until: float) -> None:
        try:
            news = self._inbox.get(timeout=min(1, max(0, until - self._now())))
        except queue.Empty:
            return
        self._last_news = self._now()
        if isinstance(news, BaseException):
            raise news
        if news is None:
            self._requests -= 1
        elif (
            position := self._positions.get((news.pod.metadata.namespace, news.pod.metadata.name))
        ) is not None:
            self._note(position, news)

    def _note(self, position: int, sighting: Sighting) -> None:
        record, pod, seen_at = self.records[position], sighting.pod, sighting.seen_at - self._began
        if record.is_due or record.eviction is not None:
            return
        record.uid, record.has_finalizers = pod.metadata.uid, bool(pod.metadata.finalizers)
        if pod.spec.node_name and record.node is None:
            record.node, record.bound = pod.spec.node_name, seen_at
            self._waiting -= 1
            self._meter.advance()
            if not math.isnan(record.pod.running):
                heapq.heappush(
                    self._endings, (seen_at + record.pod.running / self._options.speedup, position)
                )
        record.refusal = pod.refusal() or record.refusal
        self._scheduler_answered |= record.node is not None or record.refusal is not None
        if sighting.is_deleted or pod.status.phase in ("Succeeded", "Failed"):
            record.ended, record.eviction = seen_at, pod.disruption() or "It was ended by someone else."
            self._waiting -= record.node is None
            self._leave_group(record.pod.group)
