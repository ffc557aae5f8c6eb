"""Airflow's REST API as the user who pressed a button, so that Airflow checks and records each call.

The calls stay inside this process: behind a proxy, a server may not be able to reach its own address.
"""

from __future__ import annotations

from typing import Annotated, Any

import anyio.from_thread
import httpx
from fastapi import Depends, Request

from tailrace.airflow.compat.api_server import COOKIE_NAME_JWT_TOKEN
from tailrace.airflow.scheduling.client import AirflowClient
from tailrace.airflow.ui import AIRFLOW_APP, airflow_path
from tailrace.airflow.ui.access import CurrentUser

_PATIENCE_SECONDS = 15


class _InProcess(httpx.BaseTransport):
    """For a route's thread. The app itself runs on the server's event loop."""

    def __init__(self, app: Any) -> None:
        self._transport = httpx.ASGITransport(app, raise_app_exceptions=False)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return anyio.from_thread.run(self._send, request)

    async def _send(self, request: httpx.Request) -> httpx.Response:
        response = await self._transport.handle_async_request(request)
        return httpx.Response(response.status_code, content=await response.aread())


def _client(request: Request, user: CurrentUser) -> AirflowClient:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    token = token if scheme.lower() == "bearer" else request.cookies.get(COOKIE_NAME_JWT_TOKEN, "")
    url = f"{request.url.scheme}://{request.url.netloc}{airflow_path('')}"
    http = httpx.Client(
        base_url=url,
        transport=_InProcess(request.scope[AIRFLOW_APP]),
        headers={"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"},
        trust_env=False,
    )
    return AirflowClient(url, user.name, "", _PATIENCE_SECONDS, http)


UsersClient = Annotated[AirflowClient, Depends(_client)]
