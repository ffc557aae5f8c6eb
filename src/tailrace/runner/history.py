"""See a partition's versions and how they differ, and choose which one is current."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tailrace.config.workspace import Workspace, this_user
from tailrace.plan.broken_feeds import feed_to_read
from tailrace.plan.checks import warnings_of
from tailrace.sdk.errors import InputError, UsageError, shown
from tailrace.sdk.options import COMMON_OPTIONS
from tailrace.sdk.partitions import check_partition
from tailrace.store.ledger import Change, Ledger, Version
from tailrace.store.manifest import MANIFEST, DamagedDataset, Dataset, Manifest, missing_outputs, verify
from tailrace.store.versions import PartitionVersions, made_at

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Listed:
    name: str
    version: Version
    dataset: Dataset | None
    problems: list[str]  #: As far as the sizes of its files show.

    @property
    def state(self) -> str:
        return self.version.state if self.version.state in ("current", "held") else "earlier"


class History:
    def __init__(self, workspace: Workspace, feed: str, partition: str) -> None:
        self._workspace, self._feed = workspace, feed_to_read(workspace, feed)
        self._versions = PartitionVersions(workspace, feed, check_partition(partition))

    def _stored(self, ledger: Ledger) -> list[_Listed]:
        """Newest first."""
        found = []
        for name in sorted(ledger.named("current", "held", "replaced", "rolled back"), reverse=True):
            dataset = self._versions.open_readable(name)
            problems = (
                missing_outputs(dataset.folder, dataset.manifest) if dataset else [f"{MANIFEST}: unreadable"]
            )
            found.append(_Listed(name, ledger.versions[name], dataset, problems))
        if not found:
            why = (
                f"was {ledger.removal.action} by {ledger.removal.by}"
                if ledger.removal
                else "has not been published"
            )
            raise InputError(
                self._versions.path.parent, f"partition {shown(self._versions.partition)} {why}."
            )
        return found

    def describe(self) -> list[dict[str, Any]]:
        ledger = self._versions.repair()
        return [
            {
                "version": listed.name,
                "state": listed.state,
                "rolled_back": listed.version.state == "rolled back",
                "damaged": "; ".join(listed.problems[:3]) or None,
                "published_at": manifest.published_at if manifest else made_at(listed.name),
                "rows_out": manifest.rows_out if manifest else listed.version.figures.get("rows_out", 0),
                "path": str(listed.dataset.folder if listed.dataset else self._versions.folder(listed.name)),
                "warnings": warnings_of(listed.version, manifest),
                "changes": [
                    change.model_dump(include={"action", "by", "at"})
                    for change in reversed(ledger.changes)
                    if change.version == listed.name
                ],
            }
            for listed in self._stored(ledger)
            for manifest in [listed.dataset.manifest if listed.dataset else None]
        ]

    def _find(self, stored: list[_Listed], name: str) -> _Listed:
        """A version by its name, a unique start of its name, `current` or `held`."""
        found = [
            listed for listed in stored if name and (name == listed.state or listed.name.startswith(name))
        ]
        if len(found) != 1:
            choices = ", ".join(f"{listed.name} ({listed.state})" for listed in stored)
            how_many = "several versions match" if found else "no stored version matches"
            raise UsageError(f"{self._versions}: {how_many} {shown(name, 80)}. It has: {choices}.")
        return found[0]

    def _open(self, name: str) -> Dataset:
        if (dataset := self._versions.open(name)) is None:
            raise DamagedDataset(self._versions.folder(name), [f"{MANIFEST}: missing"])
        return dataset

    def diff(self, before: str | None = None, after: str | None = None) -> dict[str, Any]:
        """By default the current version against the held one, or else the one before against the current."""
        ledger = self._versions.ledger()
        stored = self._stored(ledger)
        if before is None and len(stored) < 2:
            raise UsageError(
                f"{self._versions} has only one version, so there is nothing to compare it with."
            )
        if before is None and ledger.current and ledger.held:
            before, after = ledger.current, ledger.held
        elif before is None:
            after, before, *_ = [*ledger.named("current", "held"), *ledger.named("replaced", "rolled back")]
        old, new = (
            self._open(self._find(stored, name).name).manifest for name in (before, after or "current")
        )
        return {
            "before": old.version,
            "after": new.version,
            "inputs": _changed_files(
                *({e.name: (e.size, e.sha256) for e in m.all_inputs()} for m in (old, new))
            ),
            "options": _changed_values(*map(self._deciding_options, (old, new))),
            "figures": _changed_values(old.all_figures(), new.all_figures()),
            "files": _changed_files(*({e.path: (e.size, e.sha256) for e in m.outputs} for m in (old, new))),
        }

    def approve(self, by: str | None = None, version: str | None = None) -> str:
        """Make the held version current. Given the start of a `version`, only if that is the held one."""
        seen = self._ledger_to_change()
        name = self._require_held(seen, version, "approved")
        manifest = self._verify(name).manifest
        if seen.pin and seen.pin.covers_inputs_of(manifest):
            log.warning("%s: approving it undoes the rollback by %s.", self._versions, seen.pin.by)
        change = Change(action="approved", version=name, by=by or this_user())

        def commit(ledger: Ledger) -> None:
            self._require_held(ledger, name, "approved")
            if ledger.pin != seen.pin:
                raise UsageError(f"{self._versions} has just been rolled back, so nothing was approved.")
            ledger.versions[name].approved_by, ledger.versions[name].is_uncertain = change.by, False
            ledger.make_current(change)

        self._versions.change(commit, change)
        return name

    def reject(self, by: str | None = None, version: str | None = None) -> str:
        """Drop the held version and its options. Only a forced run makes the same one again."""
        name = self._require_held(self._ledger_to_change(), version, "rejected")
        change = Change(action="rejected", version=name, by=by or this_user())

        def commit(ledger: Ledger) -> None:
            self._require_held(ledger, name, "rejected")
            ledger.reject(change)

        self._versions.change(commit)
        return name

    def _ledger_to_change(self) -> Ledger:
        self._workspace.feed(self._versions.feed)  # What follows from a change needs the feed's settings.
        return self._versions.repair()

    def _require_held(self, ledger: Ledger, version: str | None, action: str) -> str:
        if ledger.held is None or not ledger.held.startswith(version or ""):
            cause = "another version is held now" if ledger.held else "no version is held"
            raise UsageError(f"{self._versions}: {cause}, so nothing was {action}. See `tailrace history`.")
        return ledger.held

    def rollback(self, to: str | None = None, by: str | None = None) -> str:
        """Make an earlier version current, and refuse the inputs of the one that it replaces from then on."""
        ledger = self._ledger_to_change()
        stored = self._stored(ledger)
        target = self._find(stored, to) if to else self._version_before(ledger, stored)
        if target.state != "earlier":
            advice = (
                "Use `tailrace approve` to publish it." if target.state == "held" else "Nothing was changed."
            )
            raise UsageError(f"{self._versions}: {target.name} is the {target.state} version. {advice}")
        self.go_back(ledger.current, target.name, by or this_user())
        return target.name

    def go_back(self, current: str | None, to: str | None, by: str, *, pin: bool = True) -> None:
        """Roll back, if `current` still is the current version. With no version `to`, none is left."""
        if to:
            self._verify(to)
        change = Change(action="rolled back", version=to, by=by)

        def commit(ledger: Ledger) -> None:
            if ledger.current != current or (to and to not in ledger.named("replaced", "rolled back")):
                raise UsageError(
                    f"{self._versions} has changed since, so nothing was rolled back. See `tailrace history`."
                )
            ledger.roll_back(change, pin=pin)

        self._versions.change(commit, change)

    def _version_before(self, ledger: Ledger, stored: list[_Listed]) -> _Listed:
        """The one that the current version replaced. A damaged or equal one is the last resort."""
        current = ledger.versions.get(ledger.current or "")
        by_name = {listed.name: listed for listed in stored}
        earlier = [by_name[name] for name in ledger.named("replaced") if name < (ledger.current or "~")]
        if not earlier:
            raise UsageError(
                f"{self._versions} has no earlier version to go back to. `tailrace history` lists those that"
                " are stored, and the setting keep_versions says how many are kept."
            )
        return min(
            earlier, key=lambda one: (bool(one.problems), bool(current and one.version.is_double_of(current)))
        )

    def _verify(self, name: str) -> Dataset:
        dataset = self._open(name)
        verify(dataset.folder, dataset.manifest, allow_strays=True)
        return dataset

    def _deciding_options(self, manifest: Manifest) -> dict[str, Any]:
        declared = self._feed.pipeline.options.describe() if self._feed else []
        defaults = {info.name: info.default for info in declared}
        values = defaults | manifest.options | {"logic_version": manifest.logic_version}
        return {name: value for name, value in values.items() if name not in COMMON_OPTIONS}


def _changed_values(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[dict[str, Any]]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [{"name": name, "before": old.get(name), "after": new.get(name)} for name in names]


def _changed_files(
    old: Mapping[str, tuple[int, str]], new: Mapping[str, tuple[int, str]]
) -> list[dict[str, Any]]:
    """`before` and `after` are sizes."""
    return [
        {
            "name": name,
            "change": "added" if name not in old else "changed" if name in new else "removed",
            "before": old[name][0] if name in old else None,
            "after": new[name][0] if name in new else None,
        }
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
