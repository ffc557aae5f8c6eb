"""Decide what a partition needs. This reads and writes nothing, and every rule about that is here."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tailrace.plan.recipes import Request


class Cause(Enum):
    REMOVED = auto()
    NO_DATA = auto()
    NOT_FETCHED = auto()
    SOURCES_PENDING = auto()
    UNREADABLE = auto()
    MISSING = auto()
    FORCED = auto()
    INPUT_CHANGED = auto()
    OPTIONS_CHANGED = auto()
    LOGIC_CHANGED = auto()
    DAMAGED = auto()
    HELD = auto()
    HELD_WITHDRAWN = auto()
    CHECKS_DUE = auto()
    MANUAL_INPUT = auto()
    ROLLED_BACK = auto()
    REJECTED = auto()
    UP_TO_DATE = auto()


class Staleness(NamedTuple):
    cause: Cause
    detail: str


@dataclass(frozen=True)
class VersionState:
    staleness: Staleness | None = None  #: How it differs from what a run would make now.
    damage: str | None = None
    are_checks_due: bool = False
    manual_input: str | None = None
    failures: str = ""
    is_uncertain: bool = False

    @property
    def has_old_logic(self) -> bool:
        """Its files are unchanged, and the pipeline is not."""
        return self.staleness is not None and self.staleness.cause is Cause.LOGIC_CHANGED


@dataclass(frozen=True)
class Rollback:
    by: str
    refuses_inputs: bool
    refuses_result: bool  #: It refuses these inputs with these very options.

    def stands_against(self, request: Request) -> bool:
        # A person who sets other options for the same inputs is fixing the partition, not repeating it.
        sets_options = not request.is_automatic and (request.options or request.reset_options)
        return not request.force and (self.refuses_result if sets_options else self.refuses_inputs)


@dataclass(frozen=True)
class PartitionState:
    current: VersionState | None = None
    held: VersionState | None = None
    has_input: bool = True
    is_fetch_due: bool = False
    awaited_sources: str | None = None
    input_error: str | None = None
    rollback: Rollback | None = None
    rejected_by: str | None = None  #: Who rejected the version of these inputs and options.
    removal: str | None = None  #: Says that it was erased or has expired.


@dataclass(frozen=True)
class Decision:
    cause: Cause
    detail: str


class Skip(Decision):
    """There is nothing to run on."""


class Keep(Decision):
    """The current version stays as it is."""


class Recheck(Decision):
    """Only the checks are made: of the held version if the cause is HELD, or else of the current one."""


class Build(Decision):
    """The stages run."""


class NeedsPerson(Decision):
    """No run can help."""


def needs_a_run(decision: Decision) -> bool:
    return isinstance(decision, Build | Recheck)


def decide(state: PartitionState, request: Request) -> Decision:
    current, held = state.current, state.held
    if state.removal and not request.is_insistent:
        return Skip(Cause.REMOVED, f"{state.removal} Only a forced run of this partition makes it again.")
    if held and held.is_uncertain:
        return NeedsPerson(Cause.HELD, held.failures)
    if (
        current
        and current.manual_input
        and request.is_automatic
        and not (request.force or held or current.damage)
    ):
        problem = state.input_error or (current.staleness and current.staleness.detail)
        if problem:
            return Keep(Cause.MANUAL_INPUT, f"{problem}; run it again with the input {current.manual_input}")
        return _keep(
            state, Cause.UP_TO_DATE, f"it was made from {current.manual_input}, and is left as it is."
        )
    if state.is_fetch_due:
        return Build(
            Cause.NOT_FETCHED, "it has to be fetched again" if state.has_input else "not fetched yet"
        )
    if state.input_error:
        return Build(Cause.UNREADABLE, state.input_error)  # Its run fails with that, which tells people.
    if not state.has_input:
        return _without_input(state, request)
    if request.force:
        return Build(Cause.FORCED, "forced" + _undoing(state))
    if state.awaited_sources:
        return Skip(Cause.SOURCES_PENDING, f"it waits for {state.awaited_sources}")
    is_pinned = bool(state.rollback and state.rollback.stands_against(request))
    if held and not held.staleness and not is_pinned:
        if held.damage:
            return Build(Cause.HELD, f"{held.failures} The held version is damaged: {held.damage}")
        return _for_held(held, request)
    if current and not current.staleness:
        if current.damage:
            return Build(Cause.DAMAGED, current.damage)
        if held and not (is_pinned and not held.staleness):
            return Recheck(
                Cause.HELD_WITHDRAWN, "the files or options of its held version have been taken back."
            )
        return _keep(
            state, Cause.UP_TO_DATE, "already published from the same inputs and options; nothing recomputed."
        )
    if state.rollback and is_pinned:
        return _refused(state, Cause.ROLLED_BACK, f"{state.rollback.by} rolled back")
    if state.rejected_by:
        return _refused(state, Cause.REJECTED, f"{state.rejected_by} rejected")
    if held and held.staleness and held.has_old_logic:
        again = f"A backfill makes it again, because {held.staleness.detail}{_undoing(state)}."
        return Build(Cause.LOGIC_CHANGED, f"{held.failures} {again}")
    if current and current.staleness:
        return Build(current.staleness.cause, current.staleness.detail + _undoing(state))
    if held and held.staleness:
        return Build(held.staleness.cause, "its files or options have changed since a version was held")
    return Build(Cause.MISSING, "data has landed, but is not published" + _undoing(state))


def _keep(state: PartitionState, cause: Cause, detail: str) -> Decision:
    if state.current and state.current.are_checks_due:
        return Recheck(Cause.CHECKS_DUE, "its checks have to be made again")
    return Keep(cause, detail)


def _for_held(held: VersionState, request: Request) -> Decision:
    if held.damage or (request.is_automatic and not held.are_checks_due):
        return NeedsPerson(Cause.HELD, held.failures)
    return Recheck(
        Cause.HELD, held.failures + (" Its checks have to be made again." if held.are_checks_due else "")
    )


def _without_input(state: PartitionState, request: Request) -> Decision:
    if state.held and state.rollback and state.rollback.stands_against(request):
        return NeedsPerson(Cause.HELD, state.held.failures)
    if state.held:
        return _for_held(state.held, request)
    if state.current and state.current.damage:
        return NeedsPerson(
            Cause.DAMAGED, f"{state.current.damage}. Its input is gone: put that back, or roll it back"
        )
    if state.current and state.current.are_checks_due and not request.force:
        return _keep(state, Cause.NO_DATA, "")
    return Skip(Cause.NO_DATA, "no data")


def _refused(state: PartitionState, cause: Cause, who: str) -> Decision:
    detail = f"{who} the version of these inputs. Force the run to publish them again."
    if state.current and state.current.damage:
        return NeedsPerson(Cause.DAMAGED, f"{state.current.damage}. It cannot be made again, since {detail}")
    return _keep(state, cause, detail) if state.current else Skip(cause, detail)


def undoes_rollback(state: PartitionState) -> bool:
    """Whether a new version would be of inputs that a person has rolled back."""
    is_same = state.current and not state.current.staleness
    return bool(state.rollback and state.rollback.refuses_inputs and not is_same)


def _undoing(state: PartitionState) -> str:
    return (
        f"; this undoes the rollback by {state.rollback.by}"
        if state.rollback and undoes_rollback(state)
        else ""
    )
