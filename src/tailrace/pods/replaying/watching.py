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

    def start(self) -> None:
        listing = self._client.request("GET", "/api/v1/pods", labelSelector=self._selector, limit=1)
        self._version: str = listing["metadata"]["resourceVersion"]
        # A daemon, because nothing can interrupt its wait for the next event.
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            try:
                self._watch()
                failures = 0
            except Exception as error:
                failures += 1
                if failures == _MAX_FAILURES or not isinstance(error, ClusterError) or error.status:
                    self._report(error)
                    return
                self._stopped.wait(failures / 2)

    def _watch(self) -> None:
        """Go on from the last event seen, so that none is missed between two watches."""
        events, pods = msgspec.json.Decoder(_Event), msgspec.json.Decoder(PodState)
        for line in self._client.watch(
            "/api/v1/pods", labelSelector=self._selector, resourceVersion=self._version
        ):
            seen_at, event = time.monotonic(), events.decode(line)
            if self._stopped.is_set():
                return
            if event.type == "ERROR":
                cause = msgspec.json.decode(event.object).get("message")
                raise ClusterError(
                    f"the replay lost track of its pods ({cause}). Try a lower speedup.", _GONE
                )
            pod = pods.decode(event.object)
            self._version = pod.metadata.resource_version
            if event.type != "BOOKMARK":
                self._report(Sighting(seen_at, pod, event.type == "DELETED"))
