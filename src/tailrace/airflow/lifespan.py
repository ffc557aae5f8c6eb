"""Starts the dispatcher with the API server. Every task loads the plugin, so this import is light."""

from __future__ import annotations

import threading
from typing import Any

from tailrace.sdk.lazy import lazy


class Dispatching:
    """Middleware that keeps the dispatcher's thread running for as long as the server is."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            await self._app(scope, receive, send)
            return
        stop, loop = threading.Event(), lazy("tailrace.airflow.dispatcher:keep_dispatching")
        thread = threading.Thread(target=loop, args=[stop], name="tailrace-dispatcher", daemon=True)

        async def send_and_start(message: Any) -> None:
            if message["type"] == "lifespan.startup.complete":
                thread.start()
            await send(message)

        try:
            await self._app(scope, receive, send_and_start)
        finally:
            stop.set()
