"""What the buttons do. Each takes JSON, and calls the function that the command of the same name does."""

from __future__ import annotations

import secrets
import threading
from collections import defaultdict
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from tailrace import api
from tailrace.airflow.compat.page_actions import audit
from tailrace.airflow.forms import allowed_listing
from tailrace.airflow.local.logs import remove_logs_of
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
from tailrace.airflow.ui.backfills import explain_plan, read_queues, require_backfill
from tailrace.airflow.ui.days import allowed_erasure
from tailrace.airflow.ui.rendering import page, url
from tailrace.config.feed import Feed
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import Plan, automatic_request, make_choices, plan_backfill
from tailrace.plan.decide import undoes_rollback
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import name_for_input
from tailrace.runner.backfills import cancel_backfill, start_backfill, undo_backfill
from tailrace.runner.erase import erase, forget_runs
from tailrace.sdk.errors import UsageError
from tailrace.sdk.summary import counted, listed
from tailrace.store.backfill_records import read_backfill
from tailrace.store.catalog import Catalog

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
    seen: int | None = None  #: How many days the list had that the person saw.


class RunBody(_Choices):
    input: str | None = None
    refetch: bool = False
    undo_rollback: bool = False


class FolderBody(RunBody):
    feed: str


class ErasureBody(_Body):
    seen: int  #: How many partitions the list had that the person saw.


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
    plan = _plan(workspace, feed, user, body)
    rolled_back, others = explain_plan(workspace, plan)
    return page("backfill_preview.html", workspace, plan=plan, rolled_back=rolled_back, others=others)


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
            if body.seen is not None and len(plan.days) > body.seen:
                raise HTTPException(
                    409,
                    "More needs a run than was listed. Press Enter in a field to see it.",
                )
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


@router.post("/pipelines/{pipeline}/backfills/{backfill_id}/undo")
def undo(
    feed: RunnableFeed, backfill_id: str, user: CurrentUser, workspace: CurrentWorkspace
) -> dict[str, str]:
    record = require_backfill(workspace, feed, backfill_id)
    for name in {day.feed for day in record.days if day.version}:
        user.require_running(name)
    with _one_at_a_time[feed.name]:
        outcomes = undo_backfill(workspace, record, user.name)
    audit("tailrace_undo_backfill", user.name, dag_id_of(feed.name), {"backfill": record.id})
    if failures := [day.detail for day in outcomes if day.state == "failed"]:
        how_many = counted(len(failures), "partitions")
        raise HTTPException(409, f"{how_many} of {len(outcomes):,} could not be undone: {listed(failures)}")
    return {"id": record.id}


@router.post("/run")
def run_folder(
    body: FolderBody, user: CurrentUser, workspace: CurrentWorkspace, client: UsersClient
) -> Response:
    user.require_running(body.feed)
    feed = workspace.feed(body.feed)
    if not (body.input and body.input.strip()):
        raise UsageError("name a file or a folder to read.")
    listing = allowed_listing(workspace, body.input.strip())
    if not listing.data:
        raise UsageError(f"{listing.source}: no such file, or a folder with no files.")
    partition = name_for_input(workspace, listing.source)
    answer = run(feed, partition, body, workspace, client)
    is_started = answer.status_code == 200
    return JSONResponse({"page": url("datasets", feed.name, partition)}) if is_started else answer


@router.post("/datasets/{pipeline}/{partition}/run")
def run(
    feed: RunnableFeed, partition: Partition, body: RunBody, workspace: CurrentWorkspace, client: UsersClient
) -> Response:
    source = {"input": body.input.strip()} if body.input and body.input.strip() else {}
    if body.refetch and (source or not feed.fetch):
        raise UsageError("only a feed with a fetch command can fetch again, and not beside an input.")
    options, source = (_with_allowed_paths(workspace, feed, values) for values in (body.options, source))
    choices = make_choices(feed, options, reset_options=body.reset_options, refetch=body.refetch)
    by = _rolled_back_by(workspace, feed, partition, choices, source.get("input"))
    if by and not body.undo_rollback:
        warning = f"This run undoes the rollback by {by}: it publishes the inputs that were rolled back."
        return JSONResponse({"detail": warning, "confirm_with": "undo_rollback"}, 409)
    choices |= source | ({"force": True} if body.force or by else {})
    with _one_at_a_time[feed.name]:
        active = read_queues(workspace, [feed.name])[feed.name].runs_of(partition)
        run_id = run_from_page(client, feed.name, partition, active, choices, body.token)
    return JSONResponse({"dag_run_id": run_id})


def _rolled_back_by(
    workspace: Workspace, feed: Feed, partition: str, choices: dict[str, Any], source: str | None
) -> str | None:
    """Who made the rollback that a run with these choices would undo, if it would undo one."""
    survey = Survey(workspace, feed)
    if not survey.stored.ledger(partition).pin:
        return None
    request = replace(
        automatic_request(partition, choices),
        input=workspace.resolve(source) if source else None,
        is_automatic=False,
    )
    state = survey.observe(request).state
    return state.rollback.by if state.rollback and undoes_rollback(state) else None


@router.post("/datasets/{pipeline}/{partition}/remove")
def remove(
    feed: RunnableFeed, partition: Partition, user: CurrentUser, workspace: CurrentWorkspace
) -> dict[str, str]:
    _require_idle(workspace, feed, partition)
    remove_logs_of(workspace, forget_runs(workspace, feed.name, partition))
    audit("tailrace_remove", user.name, dag_id_of(feed.name), {"partition": partition})
    return {"page": url("pipelines", feed.name)}


@router.post("/datasets/{pipeline}/{partition}/erase")
def erase_partition(
    feed: RunnableFeed,
    partition: Partition,
    body: ErasureBody,
    user: CurrentUser,
    workspace: CurrentWorkspace,
) -> dict[str, str]:
    with _one_at_a_time[feed.name]:
        erasure = allowed_erasure(workspace, user, feed, partition)
        if len(erasure.partitions) > body.seen:
            raise HTTPException(409, "More would be erased than the list shows. Load this page again.")
        remove_logs_of(workspace, erase(workspace, erasure, user.name))
    audit("tailrace_erase", user.name, dag_id_of(feed.name), {"partition": partition})
    return {"page": url("datasets", feed.name, partition)}


def _require_idle(workspace: Workspace, feed: Feed, partition: str) -> None:
    if any(not record.is_over for record in Catalog(workspace).runs(feed.name, partition=partition)):
        raise HTTPException(409, f"A run of {feed.name} {partition} is going on. Wait for its end.")


@router.post("/datasets/{pipeline}/{partition}/{action}")
def choose_version(
    feed: RunnableFeed,
    partition: Partition,
    action: Literal["approve", "reject", "rollback"],
    body: VersionBody,
    user: CurrentUser,
    workspace: CurrentWorkspace,
) -> dict[str, Any]:
    name, by, home = feed.name, user.name, workspace.home
    with _one_at_a_time[name]:
        if action == "approve":
            chosen = api.approve(name, partition, version=body.version, by=by, home=home)
        elif action == "reject":
            chosen = {"version": api.reject(name, partition, version=body.version, by=by, home=home)}
        else:
            chosen = api.rollback(name, partition, body.version, by=by, home=home)
    audit(f"tailrace_{action}", by, dag_id_of(name), {"partition": partition, "version": chosen["version"]})
    return chosen
