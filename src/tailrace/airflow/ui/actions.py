"""What the buttons do. Each takes JSON, and calls the function that the command of the same name does."""

from __future__ import annotations

import secrets
import threading
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import BaseModel, ConfigDict, Field

from tailrace import api
from tailrace.airflow.compat.page_actions import audit
from tailrace.airflow.forms import allowed_listing
from tailrace.airflow.scheduling.dag_runs import require_unpaused, run_from_page
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.airflow.ui.access import (
    CurrentUser,
    CurrentWorkspace,
    Partition,
    RunnableFeed,
    refuse_other_sites,
)
from tailrace.airflow.ui.airflow_api import UsersClient
from tailrace.airflow.ui.backfills import read_queues, require_backfill
from tailrace.airflow.ui.rendering import page, url
from tailrace.config.feed import Feed
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import Plan, make_choices, plan_backfill
from tailrace.runner.backfills import cancel_backfill, start_backfill
from tailrace.sdk.errors import UsageError
from tailrace.store.backfill_records import read_backfill

router = APIRouter(dependencies=[Depends(refuse_other_sites)])

#: The second of two quick requests for a feed then sees what the first has started.
_one_at_a_time: dict[str, threading.Lock] = defaultdict(threading.Lock)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Choices(_Body):
    options: dict[str, Any] = {}
    force: bool = False
    reset_options: bool = False
    #: Requests with the same token start one run, or one backfill.
    token: str = Field(default_factory=lambda: secrets.token_hex(6), pattern=r"^[A-Za-z0-9]{1,40}$")


class BackfillBody(_Choices):
    first: str | None = None
    last: str | None = None


class RunBody(_Choices):
    input: str | None = None
    refetch: bool = False


class VersionBody(_Body):
    version: str  #: The one that the person saw, in case the partition has changed since.


def _with_allowed_paths(workspace: Workspace, feed: Feed, values: dict[str, Any]) -> dict[str, Any]:
    """Make paths absolute, from the workspace. The run would refuse others too, but only once queued."""
    paths = {"input", *(info.name for info in feed.pipeline.options.describe() if info.is_path)}
    return {
        name: str(allowed_listing(workspace, str(value)).source) if name in paths and is_set(value) else value
        for name, value in values.items()
    }


def _plan(workspace: Workspace, feed: Feed, user: CurrentUser, body: BackfillBody) -> Plan:
    options = _with_allowed_paths(workspace, feed, body.options)
    switches = {"force": body.force, "reset_options": body.reset_options}
    plan = plan_backfill(workspace, feed.name, body.first, body.last, options, **switches)
    # A later feed that this user may not run still follows its source, but is neither started nor shown.
    allowed = {feed.name}
    for reader in workspace.feeds.downstream_of(feed.name):
        allowed |= {reader.name} if allowed & reader.after.keys() and user.may_run(reader.name) else set()
    plan.days = [day for day in plan.days if day.feed in allowed]
    plan.left = [day for day in plan.left if day.feed in allowed]
    return plan


@router.post("/pipelines/{pipeline}/backfills/preview")
def preview(
    feed: RunnableFeed, body: BackfillBody, user: CurrentUser, workspace: CurrentWorkspace
) -> Response:
    return page("backfill_preview.html", workspace, plan=_plan(workspace, feed, user, body))


@router.post("/pipelines/{pipeline}/backfills")
def backfill(
    feed: RunnableFeed,
    body: BackfillBody,
    user: CurrentUser,
    workspace: CurrentWorkspace,
    client: UsersClient,
) -> dict[str, str]:
    with _one_at_a_time[feed.name]:
        if (record := read_backfill(workspace, f"{feed.name}-{body.token}")) is None:
            plan = _plan(workspace, feed, user, body)
            if not plan.days:
                raise UsageError(f"nothing needs a run. {plan.overview}")
            require_unpaused(client, dag_id_of(feed.name))
            record = start_backfill(workspace, plan, user.name, body.token)
            facts = {"backfill": record.id, "first": body.first, "last": body.last, "days": len(plan.days)}
            audit("tailrace_backfill", user.name, dag_id_of(feed.name), facts | {"conf": plan.choices})
    return {"id": record.id, "page": url("pipelines", feed.name, "backfills", record.id)}


@router.post("/pipelines/{pipeline}/backfills/{backfill_id}/cancel")
def cancel(
    feed: RunnableFeed, backfill_id: str, user: CurrentUser, workspace: CurrentWorkspace
) -> dict[str, str]:
    record = cancel_backfill(workspace, require_backfill(workspace, feed, backfill_id), user.name)
    if not record.cancelled_by:
        raise HTTPException(409, "This backfill has ended already.")
    audit("tailrace_cancel_backfill", user.name, dag_id_of(feed.name), {"backfill": record.id})
    return {"id": record.id}


@router.post("/datasets/{pipeline}/{partition}/run")
def run(
    feed: RunnableFeed, partition: Partition, body: RunBody, workspace: CurrentWorkspace, client: UsersClient
) -> dict[str, str]:
    source = {"input": body.input.strip()} if body.input and body.input.strip() else {}
    if body.refetch and (source or not feed.fetch):
        raise UsageError("only a feed with a fetch command can fetch again, and not beside an input.")
    options, source = (_with_allowed_paths(workspace, feed, values) for values in (body.options, source))
    switches = {"force": body.force, "reset_options": body.reset_options, "refetch": body.refetch}
    choices = make_choices(feed, options, **switches) | source
    with _one_at_a_time[feed.name]:
        active = read_queues(workspace, [feed.name])[feed.name].runs_of(partition)
        return {"dag_run_id": run_from_page(client, feed.name, partition, active, choices, body.token)}


@router.post("/datasets/{pipeline}/{partition}/approve")
def approve(
    feed: RunnableFeed,
    partition: Partition,
    body: VersionBody,
    user: CurrentUser,
    workspace: CurrentWorkspace,
) -> dict[str, Any]:
    with _one_at_a_time[feed.name]:
        current = api.approve(feed.name, partition, version=body.version, by=user.name, home=workspace.home)
    audit(
        "tailrace_approve",
        user.name,
        dag_id_of(feed.name),
        {"partition": partition, "version": current["version"]},
    )
    return current


@router.post("/datasets/{pipeline}/{partition}/rollback")
def rollback(
    feed: RunnableFeed,
    partition: Partition,
    body: VersionBody,
    user: CurrentUser,
    workspace: CurrentWorkspace,
) -> dict[str, Any]:
    with _one_at_a_time[feed.name]:
        current = api.rollback(feed.name, partition, body.version, by=user.name, home=workspace.home)
    audit(
        "tailrace_rollback",
        user.name,
        dag_id_of(feed.name),
        {"partition": partition, "version": current["version"]},
    )
    return current
