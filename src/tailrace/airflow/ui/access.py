"""Who may see and do what. Airflow's auth manager decides, whichever one it is."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import urlsplit

from airflow.sdk import conf
from fastapi import Depends, HTTPException, Request

from tailrace.airflow.compat.api_server import DagPart, GetUserDep, is_authorized
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.workspace import open_workspace
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.partitions import check_partition


class User:
    """The user who is logged in."""

    def __init__(self, user: GetUserDep) -> None:
        self._user, self.name = user, user.get_name()

    def may_read(self, dag_id: str, part: DagPart | None = None) -> bool:
        return is_authorized(self._user, "GET", dag_id, part)

    def may_run(self, feed: str) -> bool:
        return is_authorized(self._user, "POST", dag_id_of(feed), "RUN")

    def may_erase(self, feed: str) -> bool:
        return self.may_run(feed) and is_authorized(self._user, "DELETE", dag_id_of(feed), "RUN")

    def require_erasing(self, feed: str) -> None:
        if not self.may_erase(feed):
            dag_id = shown(dag_id_of(feed))
            raise HTTPException(
                403, f"This needs permission to trigger the DAG {dag_id} and delete its runs."
            )

    def require_reading(self, dag_id: str) -> None:
        if not self.may_read(dag_id):
            raise HTTPException(403, f"This page needs permission to read the DAG {shown(dag_id)}.")

    def require_running(self, feed: str) -> None:
        if not self.may_run(feed):
            raise HTTPException(403, f"This needs permission to trigger the DAG {shown(dag_id_of(feed))}.")

    def feeds(self, workspace: Workspace) -> list[Feed]:
        return [feed for name, feed in workspace.feeds.items() if self.may_read(dag_id_of(name))]


CurrentUser = Annotated[User, Depends()]
#: Opened once for each request, so that a change to the settings shows at once.
CurrentWorkspace = Annotated[Workspace, Depends(open_workspace)]


def _readable_feed(pipeline: str, user: CurrentUser, workspace: CurrentWorkspace) -> Feed:
    feed = workspace.feeds.get(pipeline)
    problems = [] if feed else [problem for problem in workspace.problems if problem.name == pipeline]
    if not (feed or problems):
        raise HTTPException(404, f"No pipeline or feed is called {shown(pipeline)}.")
    user.require_reading(dag_id_of(pipeline))
    if feed is None:
        raise HTTPException(503, f"{pipeline} cannot be used. {problems[0].message}")
    return feed


#: The `{pipeline}` of a route's path, once the user is known to be allowed to see it.
ReadableFeed = Annotated[Feed, Depends(_readable_feed)]


def _runnable_feed(feed: ReadableFeed, user: CurrentUser) -> Feed:
    user.require_running(feed.name)
    return feed


RunnableFeed = Annotated[Feed, Depends(_runnable_feed)]


def _partition(partition: str) -> str:
    try:
        return check_partition(partition)
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


Partition = Annotated[str, Depends(_partition)]


def refuse_other_sites(request: Request) -> None:
    """A browser sends Airflow's cookie also with a request that another site's page makes."""
    headers = request.headers
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback, and Origin with every POST.
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    base_url = conf.get("api", "base_url", fallback="") or ""
    hosts = set(
        filter(None, [headers.get("host"), headers.get("x-forwarded-host"), urlsplit(base_url).netloc])
    )
    is_ours = site == "same-origin" if site else origin is None or origin.partition("://")[2] in hosts
    # No form can send JSON, and a script elsewhere must first get the server's consent to do so.
    if not is_ours or headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(
            403, "This takes only JSON, and only from Tailrace's own pages or from a program."
        )
