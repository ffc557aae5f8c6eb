"""Talk to the one API server that a kubeconfig file names."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tailrace.sdk import InputError, TailraceError
from tailrace.sdk.contract import Json
from tailrace.sdk.lazy import import_extra

kubernetes = import_extra("kubernetes", "replay", "tailrace pods replay")
urllib3 = import_extra("urllib3", "replay", "tailrace pods replay")

_TIMEOUT_SECONDS = (10, 70)  # To connect, and to read. The API server gives up on a request after 60.
_WATCH_SECONDS = 50
_PAGE_ITEMS = 500


class ClusterError(TailraceError):
    def __init__(self, message: str, status: int | None = None) -> None:
        self.status = status
        super().__init__(message)


class Client:
    """Objects are plain JSON: the library's own models would cost more time than the requests."""

    def __init__(self, kubeconfig: Path, context: str | None, connections: int) -> None:
        # Given no file, the library would take ~/.kube/config, and it reads `a:b` as two files.
        if not kubeconfig.is_file() or os.pathsep in str(kubeconfig.absolute()):
            raise InputError(
                kubeconfig, f"no such file. Name one kubeconfig, with no {os.pathsep} in its path."
            )
        settings = kubernetes.client.Configuration(host="")
        try:
            kubernetes.config.load_kube_config(
                str(kubeconfig.absolute()), context, settings, persist_config=False
            )
        except Exception as error:  # The library lets every kind of error in the file through as it is.
            raise InputError(kubeconfig, f"not a usable kubeconfig ({str(error).rstrip('.')}).") from None
        if not settings.host:
            raise InputError(kubeconfig, "its cluster names no server.")
        settings.connection_pool_maxsize = connections
        # A request that may have arrived is not sent again. 429 is the server asking for a pause.
        settings.retries = urllib3.Retry(
            connect=2, read=0, status=8, status_forcelist=[429], allowed_methods=None, raise_on_status=False
        )
        flags = ["--kubeconfig", str(kubeconfig), *(["--context", context] if context else [])]
        self.kubectl_flags = shlex.join(flags)
        self.server: str = settings.host
        self._api = kubernetes.client.ApiClient(settings)

    def close(self) -> None:
        self._api.close()

    def request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        return msgspec.json.decode(b"".join(self._send(method, path, body, query, streams=False)))

    def get(self, path: str) -> Json | None:
        return self._unless((404,), "GET", path)

    def create_if_absent(self, path: str, body: Json) -> bool:
        return self._unless((409,), "POST", path, body) is not None

    def delete(self, path: str, uid: str) -> None:
        """Delete the object at once, unless it is gone or another one has taken its name."""
        self._unless((404, 409), "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    def patch(self, path: str, change: Json) -> None:
        """Change the object, unless it is gone."""
        self._unless((404,), "PATCH", path, change)

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        for page in self.pages(path, **query):
            yield from page["items"] or []

    def pages(self, path: str, **query: Any) -> Iterator[Json]:
        while True:
            page = self.request("GET", path, limit=_PAGE_ITEMS, **query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def watch(self, path: str, **query: Any) -> Iterator[bytes]:
        """The events as JSON, until the server ends the watch."""
        query |= {"watch": "true", "timeoutSeconds": _WATCH_SECONDS, "allowWatchBookmarks": "true"}
        pending = b""
        for chunk in self._send("GET", path, None, query, streams=True):
            *lines, pending = (pending + chunk).split(b"\n")
            yield from lines

    def _unless(
        self, statuses: tuple[int, ...], method: str, path: str, body: Json | None = None
    ) -> Json | None:
        try:
            return self.request(method, path, body)
        except ClusterError as error:
            if error.status not in statuses:
                raise
            return None

    def _send(
        self, method: str, path: str, body: Json | None, query: Json, *, streams: bool
    ) -> Iterator[bytes]:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, _, _ = self._api.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json", "Content-Type": content},
            auth_settings=["BearerToken"],
        )
        try:
            response = self._api.call_api(
                method, url, headers, body, _request_timeout=_TIMEOUT_SECONDS
            ).response
            if response.status >= 300:
                cause = f"{self.server} refused {method} {path}: {_message(response.data)}"
                raise ClusterError(cause, response.status)
            yield from response.stream() if streams else [response.data]
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException, OSError) as error:
            raise ClusterError(
                f"{self.server} cannot be reached ({getattr(error, 'reason', error)})."
            ) from None


def _message(reply: bytes) -> str:
    try:
        return str(msgspec.json.decode(reply)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return reply[:200].decode(errors="replace")
