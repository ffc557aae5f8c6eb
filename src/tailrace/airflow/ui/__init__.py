"""Tailrace's pages in Airflow's UI. Every task loads the plugin, so this import is light."""

from __future__ import annotations

import asyncio
import importlib
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import conf

MOUNT = "/tailrace"
AIRFLOW_APP = "tailrace.airflow_app"
#: Three waves. As a data URI it needs no login, and no request.
ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#3b8eea"'
    ' stroke-width="2" stroke-linecap="round">'
    '<path d="M2 6q2.5-3 5 0t5 0 5 0 5 0M2 12q2.5-3 5 0t5 0 5 0M2 18q2.5-3 5 0t5 0"/></svg>'
)


def airflow_path(path: str) -> str:
    """A path on Airflow's server, which a proxy may have put below a folder."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/") + path


async def serve(scope: Any, receive: Any, send: Any) -> None:
    """The ASGI app. It imports FastAPI and the pages at the first request, off the event loop."""
    app = _load() if _load.cache_info().currsize else await asyncio.to_thread(_load)
    # Our app takes the place of Airflow's under "app", and the buttons call Airflow's API.
    await app({**scope, AIRFLOW_APP: scope["app"]}, receive, send)


class AddSlash:
    """Middleware that leads `/tailrace` to `/tailrace/`. Airflow would answer with its own "not found"."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] in (MOUNT, scope.get("root_path", "") + MOUNT):
            from starlette.responses import RedirectResponse

            app = RedirectResponse(airflow_path(f"{MOUNT}/"))
        await app(scope, receive, send)


@cache
def _load() -> Any:
    return importlib.import_module(f"{__name__}.routes").app
