"""A partition's ledger: its versions, which one is current or held, and who changed that.

The ledger decides. A change is made by replacing it, and the link or pointer only follows it.
"""

from __future__ import annotations

import json
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from tailrace.sdk.contract import RESERVED_OUTPUTS, Verdict
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.limits import Limit
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.store.manifest import Manifest, Recipe, digest

Action = Literal["published", "approved", "rolled back", "rejected", "erased", "expired"]
Outcome = Literal["passed", "warning", "failed", "not checked"]
#: `unfinished`: its run has not committed it. `dropped`: it was held, and no longer is.
VersionState = Literal["unfinished", "held", "dropped", "current", "replaced", "rolled back", "removing"]

MAX_CHANGES = 200
CHECKSUM = "crc32"


class CheckResult(Part):
    figure: str
    outcome: Outcome
    message: str  #: A sentence that gives the figure and the limit.
    value: int | float | None = None


class Comparison(Stored):
    """What the pipeline's own comparison found against the last good partition."""

    name: str
    version: str  #: The dataset that was checked.
    compared_with: str | None  #: None means that it was not made, and the verdict says why.
    verdict: Verdict
    basis: str = ""  #: A digest of the earlier version and the options, to tell when to compare again.


class Review(Part):
    """What is known about the quality of one version."""

    checks: list[Limit] = Field(default_factory=list)  #: As they were declared at the time.
    results: list[CheckResult] = Field(default_factory=list)
    comparison: Comparison | None = None
    doubts: list[Doubt] = Field(default_factory=list)
    accepted: list[str] = Field(default_factory=list)  #: The kinds among its doubts that were accepted.
    baseline: dict[str, str] | None = None  #: The earlier partitions that it went by, with their versions.
    was_early: bool = False  #: Earlier partitions that it needs were still on their way.

    @property
    def failures(self) -> list[str]:
        return [result.message for result in self.results if result.outcome == "failed"]

    @property
    def warnings(self) -> list[str]:
        """Everything that keeps the version from being a clean one."""
        return [result.message for result in self.results if result.outcome != "passed"]


class Version(Part):
    """All that decisions need to know of a version, so that damage to its files changes none of them."""

    state: VersionState
    since: float = Field(default_factory=time.time)  #: When it entered that state.
    decided_at: float = 0  #: When its run looked at the inputs.
    fingerprint: str = ""
    input_digests: list[str] = Field(default_factory=list)
    content: str = ""  #: A digest of its results. Empty if they are all empty files.
    manual_input: str | None = None
    manual_options: dict[str, Any] = Field(default_factory=dict)
    options: dict[str, Any] = Field(default_factory=dict)
    unit: str = "rows"
    figures: dict[str, int | float] = Field(default_factory=dict)
    review: Review = Field(default_factory=Review)
    approved_by: str | None = None
    is_uncertain: bool = False  #: The ledger was lost, and a person must say what this version is.

    @staticmethod
    def facts_of(manifest: Manifest) -> dict[str, Any]:
        results = [entry for entry in manifest.outputs if entry.size and entry.path not in RESERVED_OUTPUTS]
        return {
            "fingerprint": manifest.fingerprint,
            "input_digests": manifest.input_digests(),
            "content": digest([(entry.path, entry.sha256) for entry in results]) if results else "",
            "manual_input": manifest.source if manifest.source_set_by_hand else None,
            "manual_options": manifest.options_set_by_hand,
            "options": manifest.options,
            "unit": manifest.unit,
            "figures": manifest.all_figures(),
        }

    def is_double_of(self, other: Version) -> bool:
        return (self.fingerprint, self.content) == (other.fingerprint, other.content)


class Change(Part):
    action: Action
    version: str | None  #: The one that became current, or that was rejected.
    replaced: str | None = None
    by: str
    at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat())

    @property
    def seconds(self) -> float:
        return datetime.fromisoformat(self.at).timestamp()


class Refusal(Part):
    """What a person has said no to, as fingerprints and digests of inputs."""

    by: str
    at: str
    refused: list[str]

    def covers_inputs_of(self, recipe: Recipe) -> bool:
        """A changed side input counts as new input. One that only comes or goes is a change of options."""
        alone, with_names, with_files = (found in self.refused for found in recipe.input_digests())
        return alone and (with_files or not with_names)


class Ledger(Stored):
    format_version: int = 2
    revision: int = 0  #: Counts its writes. It is 0 while the ledger exists only in memory.
    versions: dict[str, Version] = Field(default_factory=dict)
    changes: list[Change] = Field(default_factory=list)
    pin: Refusal | None = None  #: The last rollback, until the feed's own new files are published.
    rejection: Refusal | None = None
    removal: Change | None = None  #: The partition was erased, or has expired.

    @property
    def current(self) -> str | None:
        return self._last_to_become("current")

    @property
    def held(self) -> str | None:
        return self._last_to_become("held")

    @property
    def latest(self) -> Version | None:
        """The version whose input and options were chosen last."""
        name = self.held or self.current
        return self.versions[name] if name else None

    def named(self, *states: VersionState) -> list[str]:
        """The versions in these states. The one that entered its state last comes first."""
        names = [name for name, version in self.versions.items() if version.state in states]
        return sorted(names, key=lambda name: (self.versions[name].since, name), reverse=True)

    def _last_to_become(self, state: VersionState) -> str | None:
        last = None
        for name, version in self.versions.items():
            if version.state == state and (last is None or (version.since, name) > last):
                last = (version.since, name)
        return last[1] if last else None

    def move(self, name: str | None, state: VersionState) -> None:
        if name:
            self.versions[name].state, self.versions[name].since = state, time.time()

    def record(self, change: Change) -> None:
        self.changes = [*self.changes, change][-MAX_CHANGES:]

    def hold(self, name: str) -> None:
        self.move(self.held, "dropped")
        self.move(name, "held")

    def make_current(self, change: Change) -> None:
        """Publish or approve a version."""
        assert change.version is not None
        new, old = self.versions[change.version], self.versions.get(self.current or "")
        is_repair = old is not None and old.fingerprint == new.fingerprint
        if not (new.manual_input or is_repair):
            self.pin = self.rejection = None
        self.removal = None
        self.record(change.model_copy(update={"replaced": self.current}))
        self.move(self.held, "dropped")
        self.move(self.current, "replaced")
        self.move(change.version, "current")

    def roll_back(self, change: Change, *, pin: bool = True) -> None:
        """With no version in the change, the partition is left with none."""
        if pin and self.current:
            undone, earlier = self.versions[self.current], self.pin.refused if self.pin else []
            refused = sorted({*earlier, *undone.input_digests, undone.fingerprint})
            self.pin = Refusal(by=change.by, at=change.at, refused=refused)
        self.record(change.model_copy(update={"replaced": self.current}))
        self.move(self.current, "rolled back")
        self.move(change.version, "current")

    def reject(self, change: Change) -> None:
        assert change.version is not None
        version, earlier = self.versions[change.version], self.rejection.refused if self.rejection else []
        self.rejection = Refusal(by=change.by, at=change.at, refused=[*earlier, version.fingerprint])
        if version.is_uncertain and not self.pin:  # It may have been rolled back.
            self.pin = Refusal(
                by=change.by, at=change.at, refused=[*version.input_digests, version.fingerprint]
            )
        self.record(change)
        self.move(change.version, "dropped")

    def clear(self, change: Change | None) -> None:
        """Forget all that the versions said. With a change, nothing makes the partition again by itself."""
        self.versions = {name: Version(state="removing") for name in self.versions}
        self.changes, self.pin, self.rejection, self.removal = [change] if change else [], None, None, change

    def sealed(self) -> bytes:
        values = self.model_dump()
        return json.dumps(values | {CHECKSUM: checksum_of(values)}).encode() + b"\n"


def is_sealed(content: bytes) -> bool:
    """Whether a ledger's file matches its checksum: as it was written, or else in some other layout."""
    body, _, ending = content.rpartition(f', "{CHECKSUM}": '.encode())
    if ending == b"%d}\n" % zlib.crc32(body + b"}"):
        return True
    with suppress(ValueError, RecursionError):
        values = json.loads(content)
        return isinstance(values, dict) and values.get(CHECKSUM) == checksum_of(values)
    return False


def checksum_of(values: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps({key: value for key, value in values.items() if key != CHECKSUM}).encode())
