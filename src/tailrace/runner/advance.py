"""Take a run one step further. A process calls `advance` in a loop, and a scheduler from each of its tasks.

Everything that a step needs is in the run's record and its work folder, so any process can take the next.
"""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, replace

from tailrace.config.workspace import Workspace
from tailrace.plan.decide import Build, Cause, Decision, NeedsPerson, Recheck, Skip, decide
from tailrace.plan.observe import FoundInput, Observation
from tailrace.plan.recipes import Request
from tailrace.runner import fetching, publish
from tailrace.runner.run import Run, new_record
from tailrace.runner.waiting import find_delay
from tailrace.sdk.direct import refuse_lfs_pointers
from tailrace.sdk.errors import InputError, TailraceError
from tailrace.sdk.meter import Meter
from tailrace.store.run_records import Process, heartbeat

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
#: How long a published run waits for the partition before it, for a comparison that no check needs.
_COMPARISON_SECONDS = 10


@dataclass(frozen=True)
class Shards:
    """These must run before the next step."""

    stage: str
    numbers: list[int]


@dataclass(frozen=True)
class Wait:
    """For `earlier` good partitions, or if that is 0, for files."""

    reason: str
    until: float
    earlier: int = 0


@dataclass(frozen=True)
class Done:
    """The run's record says how it ended. A held result is raised as `publish.Held`."""


def advance(run: Run, through: str | None = None) -> Shards | Wait | Done:
    """With `through`, a run that is not over goes no further than planning that stage."""
    record = run.record
    if record.action == "decide" and not record.is_over and (wait := _begin(run)):
        return wait
    if not record.is_over:
        for stage in run.stages.names if record.action == "build" else ():
            if (numbers := run.stages.plan(stage)) or stage == through:
                return Shards(stage, numbers)
        if through:
            return Shards(through, [])
        if wait := _conclude(run):
            return wait
    if record.state in ("published", "unchanged"):
        _compare_afterwards(run)
    return Done()


def drive(run: Run, through: str | None = None, patience: float = 0) -> Shards | Wait | Done:
    """`advance`, running in this process the shards of every stage but `through`.

    It also waits in this process for earlier partitions, for up to `patience` seconds.
    """
    waited = 0.0
    while True:
        step = advance(run, through)
        if isinstance(step, Shards) and step.stage != through:
            for number in step.numbers:
                run.stages.run_shard(step.stage, number)
        elif isinstance(step, Wait) and step.earlier and waited < patience:
            time.sleep(POLL_SECONDS)
            waited += POLL_SECONDS
        else:
            return step


def run_partition(workspace: Workspace, feed: str, request: Request, meter: Meter | None = None) -> Run:
    """Do a whole run in this process."""
    record = new_record(workspace.feed(feed).name, request.partition, process=Process.this())
    run = Run(workspace, record, meter)
    run.request = request
    try:
        drive(run, patience=float("inf"))
    except BaseException as error:
        run.fail(error)
        raise
    return run


def _begin(run: Run) -> Wait | None:
    """Fetch, wait for the files, and act on the decision."""
    record = run.record
    record.feed_digest = run.feed.digest()
    if record.state != "waiting":
        run.set_state("running")
    run.versions.repair()
    found = _find_input(run)
    if wait := _wait_for_files(run, found):
        return wait
    run.set_state("running")
    record.wait_until, record.decided_at = None, time.time()
    with heartbeat(run.workspace, record, "prepare", 0, run.meter):
        seen = run.survey().observe(found.request, found)
        decision = decide(seen.state, found.request)
        record.cause = decision.cause.name
        if isinstance(decision, Build):
            _start_building(run, seen, decision)
    if isinstance(decision, Recheck):
        record.action, record.version = (
            "recheck",
            seen.ledger.held if decision.cause is Cause.HELD else seen.ledger.current,
        )
        run.set_state("running", "only its checks are made again.")
    elif not isinstance(decision, Build):
        _end_without_work(run, seen, decision)
    return None


def _find_input(run: Run) -> FoundInput:
    found, record = run.survey().find_input(run.request), run.record
    if found.is_fetch_due:
        with heartbeat(run.workspace, record, "prepare", 0, run.meter):
            fetching.fetch(run.workspace, run.feed, run.request)
        run.request = replace(run.request, refetch=False)
        found = replace(run.survey().find_input(run.request), is_fetch_due=False)
    run.request = found.request
    record.source, record.listing = run.workspace.portable(found.listing.source), found.listing.token()
    return found


def _wait_for_files(run: Run, found: FoundInput) -> Wait | None:
    """A person at a terminal has been told at once if files were missing, and does not wait."""
    listing, settings = found.listing, run.workspace.settings
    reason = None if run.record.process else listing.unsettled(run.feed, settings.quiet_seconds)
    if not reason or not (listing.files or listing.source.exists()):
        return None
    if wait := _wait(run, f"{reason}."):
        return wait
    raise InputError(listing, f"{reason}, after {settings.wait_minutes:g} minutes of waiting.")


def _wait(run: Run, reason: str, earlier: int = 0) -> Wait | None:
    """None once `wait_minutes` have passed."""
    record = run.record
    record.wait_until = record.wait_until or time.time() + run.workspace.settings.wait_minutes * 60
    if (record.state, record.message) != ("waiting", reason):
        run.set_state("waiting", reason)
    return Wait(reason, record.wait_until, earlier) if time.time() < record.wait_until else None


def _start_building(run: Run, seen: Observation, decision: Decision) -> None:
    if seen.error:
        raise seen.error
    assert seen.scan is not None
    record, recipe = run.record, seen.recipe or seen.scan.recipe()
    if seen.ledger.current:
        log.info("It is made again: %s.", decision.detail)
    record.action = "build"
    record.overrides = seen.ledger.pin.at if seen.ledger.pin else None
    record.input_bytes = sum(entry.size for entry in recipe.inputs)
    record.option_sources = recipe.option_sources
    record.options = {name: recipe.options[name] for name in recipe.option_sources}
    run.claim_work(recipe, resume_others=not run.request.force)
    run.stages.check_sources()
    refuse_lfs_pointers(run.stages.inputs)
    run.set_state("running")


def _end_without_work(run: Run, seen: Observation, decision: Decision) -> None:
    assert seen.found is not None
    listing = seen.found.listing
    if isinstance(decision, NeedsPerson):
        if seen.ledger.held and decision.cause is Cause.HELD:
            publish.end_as_held(run, seen.ledger.held, seen.ledger)
        raise TailraceError(f"{run.versions} is damaged: {decision.detail}")
    if not isinstance(decision, Skip):
        run.record.version = seen.ledger.current
        run.end("unchanged", decision.detail)
    elif decision.cause is not Cause.NO_DATA:
        run.end("skipped", decision.detail)
    elif run.request.input and not seen.ledger.latest:
        raise InputError(listing.source, "no such file, or a folder with no files.")
    else:
        run.end("skipped", f"no data in {listing}.")


def _conclude(run: Run) -> Wait | None:
    """Wait for the earlier partitions that the checks need, and then publish or hold."""
    record = run.record
    checker = publish.make_checker(run)
    delay = find_delay(
        run.workspace, run.feed, record.partition, checker.needed, in_process=bool(record.process)
    )
    if delay and delay.can_wait:
        reason = f"the checks need earlier {run.feed.period.plural}, and {delay.reason}."
        if wait := _wait(run, reason, checker.needed):
            return wait
    if record.state == "waiting":
        run.set_state("running")
    # Looked at only now, since an earlier partition may have been published a moment ago.
    publish.publish(run, publish.make_checker(run, checker.options), delay.reason if delay else None)
    return None


def _compare_afterwards(run: Run) -> None:
    """Make the comparison that no check needs. If that takes too long, a later run is asked to."""
    record, ledger = run.record, run.versions.ledger()
    version = ledger.versions.get(record.version or "")
    if not (version and version.state == "current" and version.review.was_early and run.feed.pipeline.check):
        return
    checker, deadline = publish.make_checker(run), time.monotonic() + _COMPARISON_SECONDS
    while delay := find_delay(
        run.workspace, run.feed, record.partition, checker.wanted, in_process=bool(record.process)
    ):
        if not delay.can_wait or time.monotonic() > deadline:
            return
        time.sleep(POLL_SECONDS)
    publish.complete_review(run, publish.make_checker(run, checker.options))
