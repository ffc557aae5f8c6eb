"""Report a replay's fake nodes as ready, as their kubelets would."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tailrace.pods.replaying.client import Client, ClusterError
from tailrace.sdk.contract import Json

#: kube-controller-manager taints a node after 40 or 50 s with no heartbeat, and then no pod is placed there.
INTERVAL_SECONDS = 15.0

_MAX_FAILURES = 3
_THREADS = 4


def ready_conditions() -> list[Json]:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return [{"type": "Ready", "status": "True", "reason": "TailraceReplay", "lastHeartbeatTime": now}]


class Heartbeats:
    """Renews the status of each node in `paths`, a list that may still grow."""

    def __init__(self, client: Client, paths: list[str]) -> None:
        self._client, self._paths = client, paths
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._failures = 0
        self.error: ClusterError | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            while not self._stopped.is_set():
                began, paths = time.monotonic(), list(self._paths)
                # Spread over the interval, so that a large cluster's heartbeats do not delay the pods.
                moments = (began + INTERVAL_SECONDS * number / len(paths) for number in range(len(paths)))
                list(pool.map(self._beat, paths, moments))
                self._stopped.wait(began + INTERVAL_SECONDS - time.monotonic())

    def _beat(self, path: str, moment: float) -> None:
        if self._stopped.wait(moment - time.monotonic()):
            return
        try:
            self._client.patch(f"{path}/status", {"status": {"conditions": ready_conditions()}})
            self._failures = 0
        except ClusterError as error:
            self._failures += 1
            if self._failures >= _MAX_FAILURES:
                self.error = error
