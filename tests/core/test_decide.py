"""Every rule about what a partition needs, as a table."""

import pytest

from tailrace.plan.decide import (
    Build,
    Cause,
    Keep,
    NeedsPerson,
    PartitionState,
    Recheck,
    Rollback,
    Skip,
    Staleness,
    VersionState,
    decide,
)
from tailrace.plan.recipes import Request

CHANGED = Staleness(Cause.INPUT_CHANGED, "a.txt changed")
FRESH, STALE = VersionState(), VersionState(staleness=CHANGED)
DAMAGED, DUE = VersionState(damage="a file is missing"), VersionState(are_checks_due=True)
STALE_AND_DAMAGED = VersionState(staleness=CHANGED, damage="a file is missing")
MANUAL, STALE_MANUAL = VersionState(manual_input="mine"), VersionState(CHANGED, manual_input="mine")
PIN, PIN_OF_OTHER_OPTIONS = Rollback("ana", True, True), Rollback("ana", True, False)

SCHEDULE, PERSON = Request("p", is_automatic=True), Request("p")
FORCED_BACKFILL, FORCED = Request("p", force=True, is_automatic=True), Request("p", force=True)
WITH_OPTIONS, RESET = Request("p", options={"n": 1}), Request("p", reset_options=True)

TABLE = [
    ({}, SCHEDULE, Build, Cause.MISSING),
    ({"has_input": False}, SCHEDULE, Skip, Cause.NO_DATA),
    ({"has_input": False, "is_fetch_due": True}, SCHEDULE, Build, Cause.NOT_FETCHED),
    ({"input_error": "a link loops"}, SCHEDULE, Build, Cause.UNREADABLE),
    ({"awaited_sources": "news/p"}, SCHEDULE, Skip, Cause.SOURCES_PENDING),
    ({"awaited_sources": "news/p"}, FORCED, Build, Cause.FORCED),
    ({"current": FRESH}, SCHEDULE, Keep, Cause.UP_TO_DATE),
    ({"current": FRESH}, FORCED, Build, Cause.FORCED),
    ({"current": FRESH, "has_input": False}, FORCED, Skip, Cause.NO_DATA),
    ({"current": STALE}, SCHEDULE, Build, Cause.INPUT_CHANGED),
    ({"current": DUE}, SCHEDULE, Recheck, Cause.CHECKS_DUE),
    ({"current": DUE, "has_input": False}, SCHEDULE, Recheck, Cause.CHECKS_DUE),
    ({"current": DAMAGED}, SCHEDULE, Build, Cause.DAMAGED),
    ({"current": DAMAGED, "has_input": False}, SCHEDULE, NeedsPerson, Cause.DAMAGED),
    ({"current": MANUAL}, SCHEDULE, Keep, Cause.UP_TO_DATE),
    ({"current": STALE_MANUAL}, SCHEDULE, Keep, Cause.MANUAL_INPUT),
    ({"current": STALE_MANUAL}, PERSON, Build, Cause.INPUT_CHANGED),
    ({"current": STALE_MANUAL}, FORCED_BACKFILL, Build, Cause.FORCED),
    ({"current": STALE, "held": FRESH}, SCHEDULE, NeedsPerson, Cause.HELD),
    ({"current": STALE, "held": FRESH}, PERSON, Recheck, Cause.HELD),
    ({"current": STALE, "held": DUE}, SCHEDULE, Recheck, Cause.HELD),
    ({"current": STALE, "held": DAMAGED}, SCHEDULE, Build, Cause.HELD),
    ({"current": STALE_AND_DAMAGED, "held": FRESH}, SCHEDULE, NeedsPerson, Cause.HELD),
    ({"current": FRESH, "held": STALE}, SCHEDULE, Recheck, Cause.HELD_WITHDRAWN),
    ({"held": STALE}, SCHEDULE, Build, Cause.INPUT_CHANGED),
    ({"held": DAMAGED, "has_input": False}, PERSON, NeedsPerson, Cause.HELD),
    ({"held": DUE, "has_input": False, "rollback": PIN}, SCHEDULE, NeedsPerson, Cause.HELD),
    ({"held": VersionState(CHANGED, is_uncertain=True)}, FORCED, NeedsPerson, Cause.HELD),
    ({"current": STALE, "rollback": PIN}, SCHEDULE, Keep, Cause.ROLLED_BACK),
    ({"current": STALE, "rollback": PIN}, RESET, Keep, Cause.ROLLED_BACK),
    ({"current": STALE, "rollback": PIN, "held": DUE}, PERSON, Keep, Cause.ROLLED_BACK),
    ({"current": STALE, "rollback": PIN_OF_OTHER_OPTIONS}, PERSON, Keep, Cause.ROLLED_BACK),
    ({"current": STALE, "rollback": PIN_OF_OTHER_OPTIONS}, WITH_OPTIONS, Build, Cause.INPUT_CHANGED),
    ({"current": STALE, "rollback": PIN}, FORCED, Build, Cause.FORCED),
    ({"current": DAMAGED, "rollback": PIN_OF_OTHER_OPTIONS}, SCHEDULE, Build, Cause.DAMAGED),
    ({"current": STALE_AND_DAMAGED, "rollback": PIN}, SCHEDULE, NeedsPerson, Cause.DAMAGED),
    ({"rollback": PIN}, SCHEDULE, Skip, Cause.ROLLED_BACK),
    ({"current": STALE, "rejected_by": "ana"}, PERSON, Keep, Cause.REJECTED),
    ({"rejected_by": "ana"}, SCHEDULE, Skip, Cause.REJECTED),
    ({"removal": "it was erased."}, PERSON, Skip, Cause.REMOVED),
    ({"removal": "it was erased."}, FORCED_BACKFILL, Skip, Cause.REMOVED),
    ({"removal": "it was erased."}, FORCED, Build, Cause.FORCED),
]


@pytest.mark.parametrize(("state", "request_", "kind", "cause"), TABLE)
def test_the_decision(state, request_, kind, cause):
    decision = decide(PartitionState(**state), request_)

    assert (type(decision), decision.cause) == (kind, cause)


@pytest.mark.parametrize("request_", [FORCED, RESET, WITH_OPTIONS])
def test_a_build_that_undoes_a_rollback_says_so(request_):
    decision = decide(PartitionState(current=STALE, rollback=PIN_OF_OTHER_OPTIONS), request_)

    assert decision.detail.endswith("this undoes the rollback by ana")


def test_a_dry_run_prints_the_decision_and_changes_nothing(lab, tailrace):
    lab.run()
    lab.land(c="more\n")

    printed = tailrace("run", "lines", "--partition", "2026-01-05", "--dry-run", "--home", lab.home).stdout

    assert ["build", "c.txt", "is", "new"] in [line.split() for line in printed.splitlines()]
    assert len(lab.versions()) == 1
