"""Follow what happens to a replay's pods."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import msgspec

from tailrace.pods.replaying.client import Client, ClusterError

_GONE = 410
_MAX_FAILURES = 3


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    finalizers: list[str] = []


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Condition(msgspec.Struct):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _Status(msgspec.Struct):
    phase: str = ""
    message: str = ""
    conditions: list[_Condition] = []


class PodState(msgspec.Struct):
    """The few fields of a pod that a replay needs."""

    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    def refusal(self) -> str | None:
        """Why the scheduler has not placed the pod, if it has said."""
        refusals = (c for c in self.status.conditions if (c.type, c.status) == ("PodScheduled", "False"))
        return next((condition.message or condition.reason for condition in refusals), None)

    def disruption(self) -> str:
        """Why the pod was ended early, as far as it says."""
        causes = (c.message or c.reason for c in self.status.conditions if c.type == "DisruptionTarget")
        return next(causes, self.status.message)


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Sighting(msgspec.Struct):
    seen_at: float  #: By `time.monotonic`.
    pod: PodState
    is_deleted: bool


class Watcher:
    """A thread that hands each change of a pod to `report`, and its own failure too."""

    def __init__(self, client: Client, selector: str, report: Callable[[Sighting | Exception], None]) -> None:
        self._client, self._selector, self._report = client, selector, report
        self._stopped = threading.Event()
        self._present: dict[str, PodState] = {}

    def start(self) -> None:
        self._list()
        # A daemon, because nothing can interrupt its wait for the next event.
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        failures, is_expired = 0, False
        while not self._stopped.is_set():
            try:
                if is_expired:
                    self._list()
                is_expired = not self._watch()
                failures = 0
            except Exception as error:
                failures += 1
                status = error.status if isinstance(error, ClusterError) else -1
                is_expired |= status == _GONE
                if failures == _MAX_FAILURES or status not in (None, _GONE):
                    self._report(error)
                    return
                self._stopped.wait(failures / 2)

    def _see(self, pod: PodState, is_deleted: bool, seen_at: float) -> None:
        self._present[pod.metadata.uid] = pod
        if is_deleted:
            del self._present[pod.metadata.uid]
        self._report(Sighting(seen_at, pod, is_deleted))

    def _list(self) -> None:
        """Catch up, when the server no longer has the events since the last one seen."""
        gone = dict(self._present)
        for page in self._client.pages("/api/v1/pods", labelSelector=self._selector):
            self._version: str = page["metadata"]["resourceVersion"]
            for pod in msgspec.convert(page["items"] or [], list[PodState]):
                gone.pop(pod.metadata.uid, None)
                self._see(pod, False, time.monotonic())
        for pod in gone.values():
            self._see(pod, True, time.monotonic())

    def _watch(self) -> bool:
        """Go on from the last event seen, so that none is missed. Returns False if that one has expired."""
        events, pods = msgspec.json.Decoder(_Event), msgspec.json.Decoder(PodState)
        for line in self._client.watch(
            "/api/v1/pods", labelSelector=self._selector, resourceVersion=self._version
        ):
            seen_at, event = time.monotonic(), events.decode(line)
            if self._stopped.is_set():
                break
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object)
                if status.get("code") == _GONE:
                    return False
                raise ClusterError(f"the replay lost track of its pods ({status.get('message')}).")
            pod = pods.decode(event.object)
            self._version = pod.metadata.resource_version
            if event.type != "BOOKMARK":
                self._see(pod, event.type == "DELETED", seen_at)
        return True
