"""A partition's ledger: which versions were made current and by whom, which is held, and what the
checks said.
"""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from tailrace.sdk.contract import Verdict
from tailrace.sdk.limits import Limit
from tailrace.sdk.storage.stored import Part, Stored

Action = Literal["published", "approved", "rolled back"]
Outcome = Literal["passed", "warning", "failed", "not checked"]

MAX_CHANGES = 200


class CheckResult(Part):
    figure: str
    outcome: Outcome
    message: str  #: A sentence that gives the figure and the limit.
    value: int | float | None = None


class Comparison(Stored):
    """What the pipeline's own check found against the last good day. Release 1.0 kept it under `state/`."""

    name: str
    version: str  #: The dataset that was checked.
    compared_with: (
        str | None
    )  #: The earlier day. None means that it was not checked, and the verdict says why.
    verdict: Verdict
    basis: str = ""  #: A digest of the earlier version and the options, to tell when to compare again.


class Review(Part):
    """What is known about the quality of one version."""

    checks: list[Limit] = Field(default_factory=list)  #: As they were declared at the time.
    results: list[CheckResult] = Field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def failures(self) -> list[str]:
        return [result.message for result in self.results if result.outcome == "failed"]

    @property
    def warnings(self) -> list[str]:
        """Everything that keeps the version from being a clean one."""
        found = [result.message for result in self.results if result.outcome != "passed"]
        if self.comparison and not self.comparison.verdict.passed:
            found.append(f"the {self.comparison.name} check failed: {self.comparison.verdict.message}")
        return found


class Change(Part):
    action: Action
    version: str
    replaced: str | None
    by: str
    at: str
    is_by_hand: bool = False  #: The version was made from an input that a person named.
    #: After a rollback, the fingerprints and the input digests that only a forced run may publish again.
    refused_inputs: list[str] = Field(default_factory=list)


class Ledger(Stored):
    """A change is written here just before it is made, so one that was cut short may be listed too."""

    held: str | None = None
    changes: list[Change] = Field(default_factory=list)
    reviews: dict[str, Review] = Field(default_factory=dict)

    def history(self, current: str | None) -> list[Change]:
        """The changes that really led to the current version, newest first."""
        made, expected = [], current
        for change in reversed(self.changes):
            if change.version == expected:
                made.append(change)
                expected = change.replaced
        return made

    def once_current(self, current: str | None) -> list[str]:
        """The versions that are or were current, most recently so first."""
        replaced = [change.replaced for change in self.history(current)]
        return list(dict.fromkeys(filter(None, [current, *replaced])))

    def held_version(self, current: str | None) -> str | None:
        return None if self.held in self.once_current(current) else self.held

    def rollback_in_force(self, current: str | None) -> Change | None:
        """The last rollback, unless the feed's own files have been published since."""
        since = (
            change
            for change in self.history(current)
            if change.action == "rolled back" or not change.is_by_hand
        )
        return change if (change := next(since, None)) and change.action == "rolled back" else None
