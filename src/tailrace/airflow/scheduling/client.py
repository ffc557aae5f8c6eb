"""The little of Airflow's REST API that Tailrace's commands need."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
import tenacity

from tailrace.airflow.scheduling.airflow_home import HOST, USERNAME, AirflowHome
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import TailraceError, TransientError, UsageError

Json = dict[str, Any]
_PAGE = 100
#: Airflow answers 403 with these words to a token that it cannot verify, as after a change of its secret.
UNVERIFIED_TOKEN = "Invalid JWT token"


class Unreachable(TransientError):
    """Airflow is away, starting, or too busy to answer."""


class Refused(TailraceError):
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        request = f"{response.request.method} {response.request.url.path}"
        super().__init__(f"Airflow answered {request} with {self.status}: {response.text[:500]}")


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if Airflow refuses a call with one of these statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


class AirflowClient:
    """`patience` is for how many seconds a call is repeated while Airflow is unreachable.

    `http` replaces the connection to `url`. If it carries a token, that is used in place of the password.
    """

    def __init__(
        self, url: str, username: str, password: str, patience: float = 0, http: httpx.Client | None = None
    ) -> None:
        self.url, self.patience = url.rstrip("/"), patience
        self._may_return: Callable[[], object] = lambda: True
        self._login = {"username": username, "password": password}
        is_remote = urlsplit(url).hostname != HOST
        self._http = http or httpx.Client(base_url=self.url, timeout=120, trust_env=is_remote)

    @classmethod
    def of(cls, workspace: Workspace) -> AirflowClient:
        """The Airflow that the settings name, or else the one that `tailrace up` runs on this workspace."""
        settings, home = workspace.settings, AirflowHome(workspace.airflow_home)
        if settings.airflow_url:
            if not settings.airflow_password:
                raise UsageError("airflow_url is set, so set its password in $TAILRACE_AIRFLOW_PASSWORD.")
            return cls(
                settings.airflow_url, settings.airflow_username, settings.airflow_password, patience=90
            )
        for _ in range(25):  # It may have been started a moment ago.
            if (url := home.running_at()) and home.passwords.exists():
                client = cls(url, USERNAME, home.password(), patience=300)
                client._may_return = home.running_at
                return client
            time.sleep(0.2)
        raise TransientError(
            f"{workspace.home}: no Airflow is running on this workspace. Start one with `tailrace up`,"
            " or name yours with the airflow_url setting."
        )

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        def send() -> httpx.Response:
            return self._send(method, f"/api/v2/{path}", json=body, params=query)

        response = send() if "Authorization" in self._http.headers else None
        if response is None or _needs_new_token(response):
            self._log_in()
            response = send()
        if response.is_error:
            raise Refused(response)
        return response.json() if response.content else {}

    def list(self, path: str, key: str, **query: Any) -> Iterator[Json]:
        offset = 0
        while True:
            page = self.call("GET", path, limit=_PAGE, offset=offset, **query)
            yield from page[key]
            # A short page need not be the last, since Airflow's `maximum_page_limit` may be below ours.
            offset += len(page[key])
            if not page[key] or offset >= page["total_entries"]:
                return

    def healthy(self) -> set[str]:
        """The names of the components that are well."""
        health = self._send("GET", "/api/v2/monitor/health").json()
        return {name for name, part in health.items() if part and part.get("status") == "healthy"}

    def runs(self, dag_id: str, **query: Any) -> Iterator[Json]:
        return self.list(f"dags/{dag_id}/dagRuns", "dag_runs", order_by="id", **query)

    def run(self, dag_id: str, run_id: str) -> Json:
        return self.call("GET", run_path(dag_id, run_id))

    def trigger(self, dag_id: str, conf: Json, **fields: Any) -> str:
        """Start a run, with no logical date unless `fields` gives one. Returns its id."""
        body = {"logical_date": None, "conf": conf, **fields}
        return self.call("POST", f"dags/{dag_id}/dagRuns", body)["dag_run_id"]

    def is_paused(self, dag_id: str) -> bool:
        """This waits for the DAG, since an Airflow that has only just started has not parsed it yet."""
        is_unknown = tenacity.retry_if_exception(lambda e: isinstance(e, Refused) and e.status == 404)
        with ignoring(404):
            dag = tenacity.Retrying(retry=is_unknown, **self._patiently())(self.call, "GET", f"dags/{dag_id}")
            return bool(dag["is_paused"])
        raise UsageError(f"Airflow has no DAG {dag_id}. Its import errors may say why.")

    def _log_in(self) -> None:
        self._http.headers.pop("Authorization", None)
        response = self._send("POST", "/auth/token", json=self._login)
        if response.is_error:
            raise UsageError(
                f"{self.url} refused the login of {self._login['username']} ({response.status_code})."
                " Check airflow_url, airflow_username and airflow_password."
            )
        self._http.headers["Authorization"] = f"Bearer {response.json()['access_token']}"

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda e: isinstance(e, Unreachable) and bool(self._may_return())
            ),
            **self._patiently(),
        )
        return retrying(self._send_once, method, path, **options)

    def _send_once(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
            if not response.is_server_error:  # SQLite answers 500 or 503 while it is locked.
                return response
            cause = f"it answered {response.status_code}"
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
        raise Unreachable(f"{self.url}: Airflow cannot be reached: {cause}.")

    def _patiently(self) -> dict[str, Any]:
        return {
            "stop": tenacity.stop_after_delay(self.patience),
            "wait": tenacity.wait_fixed(1),
            "reraise": True,
        }


def _needs_new_token(response: httpx.Response) -> bool:
    """The token has expired or cannot be verified. Any other 403 means that the user lacks a permission."""
    return response.status_code == 401 or (response.status_code == 403 and UNVERIFIED_TOKEN in response.text)


def run_path(dag_id: str, run_id: str) -> str:
    return f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"
