"""See a partition's versions and how they differ, and choose which one is current."""

from __future__ import annotations

import getpass
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tailrace.core.workspace.announcements import note_change
from tailrace.core.workspace.checks import figures_of, warnings_of
from tailrace.core.workspace.expecting import owe_readers
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Action
from tailrace.core.workspace.manifest import Manifest, verify
from tailrace.core.workspace.publishing import Dataset, PartitionVersions
from tailrace.core.workspace.recipes import input_digests
from tailrace.sdk.errors import InputError, UsageError, shown
from tailrace.sdk.options import COMMON_OPTIONS
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.storage.stored import Damaged


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


class History:
    def __init__(self, workspace: Workspace, feed: str, partition: str) -> None:
        self._workspace, self._feed, self._partition = (
            workspace,
            workspace.feed(feed),
            check_partition(partition),
        )
        self._versions = PartitionVersions(workspace.published, feed, partition)
        self._name = f"{feed} {partition}"

    def stored(self) -> list[tuple[str, Dataset]]:
        """Each version that can still be read, with its state. Newest first."""
        openers = [("current", self._versions.current), ("held", self._versions.held)]
        openers += [
            ("earlier", partial(self._versions.open, version)) for version in self._versions.earlier()
        ]
        found = []
        for state, opener in openers:
            with suppress(Damaged):
                found += [(state, dataset)] if (dataset := opener()) else []
        return sorted(found, key=lambda pair: pair[1].manifest.version, reverse=True)

    def describe(self) -> list[dict[str, Any]]:
        stored, ledger = self._require_stored(), self._versions.ledger()
        changes = ledger.history(self._versions.current_version())
        return [
            {
                "version": manifest.version,
                "state": state,
                "published_at": manifest.published_at,
                "rows_out": manifest.rows_out,
                "path": str(dataset.folder),
                "warnings": warnings_of(self._feed, manifest, ledger),
                "changes": [
                    c.model_dump(include={"action", "by", "at"})
                    for c in changes
                    if c.version == manifest.version
                ],
            }
            for state, dataset in stored
            for manifest in [dataset.manifest]
        ]

    def find(self, name: str) -> tuple[str, Dataset]:
        """A version by its name, a unique start of its name, `current` or `held`."""
        stored = self._require_stored()
        found = [(s, d) for s, d in stored if name and (name == s or d.manifest.version.startswith(name))]
        if len(found) != 1:
            choices = ", ".join(f"{dataset.manifest.version} ({state})" for state, dataset in stored)
            how_many = "several versions match" if found else "no stored version matches"
            raise UsageError(f"{self._name}: {how_many} {shown(name, 80)}. It has: {choices}.")
        return found[0]

    def diff(self, before: str | None = None, after: str | None = None) -> dict[str, Any]:
        """By default the current version against the held one, or else the one before it against
        the current.
        """
        states = [state for state, _ in self._require_stored()]
        if before is None and len(states) < 2:
            raise UsageError(f"{self._name} has only one version, so there is nothing to compare it with.")
        if before is None:
            before, after = (
                ("current", "held") if "held" in states else (self._versions.earlier()[0], "current")
            )
        old, new = (self.find(name)[1].manifest for name in (before, after or "current"))
        return {
            "before": old.version,
            "after": new.version,
            "inputs": _changed_files(
                *({e.name: (e.size, e.sha256) for e in m.all_inputs()} for m in (old, new))
            ),
            "options": _changed_values(*map(self._deciding_options, (old, new))),
            "figures": _changed_values(figures_of(old), figures_of(new)),
            "files": _changed_files(*({e.path: (e.size, e.sha256) for e in m.outputs} for m in (old, new))),
        }

    def approve(self, by: str | None = None, version: str | None = None) -> Dataset:
        """Make the held version current. Given a `version`, only if that is still the held one."""
        held = self._versions.held()
        if held is None or version not in (None, held.manifest.version):
            cause = "another version is held now" if held else "no version is held"
            raise UsageError(f"{self._name}: {cause}, so nothing was approved. See `tailrace history`.")
        return self._make_current(held, "approved", by)

    def rollback(self, to: str | None = None, by: str | None = None) -> Dataset:
        """Make an earlier version current, and refuse the inputs of the one that it replaces from then on."""
        state, target = self.find(to or self._version_before())
        if state != "earlier":
            advice = "Use `tailrace approve` to publish it." if state == "held" else "Nothing was changed."
            raise UsageError(f"{self._name}: {target.manifest.version} is the {state} version. {advice}")
        earlier_rollback = self._versions.ledger().rollback_in_force(self._versions.current_version())
        refused = set(earlier_rollback.refused_inputs if earlier_rollback else ())
        for replaced in (dataset.manifest for state, dataset in self.stored() if state == "current"):
            refused |= {*input_digests(replaced), replaced.fingerprint}
        return self._make_current(target, "rolled back", by, sorted(refused))

    def _version_before(self) -> str:
        """The version that the current one replaced, passing over those that someone rolled back."""
        current = self._versions.current_version()
        changes = self._versions.ledger().history(current)
        rejected = {change.replaced for change in changes if change.action == "rolled back"}
        for version in self._versions.earlier():
            if version not in rejected and (not current or version < current):
                return version
        self._require_stored()
        raise UsageError(
            f"{self._name} has no earlier version to go back to."
            " `tailrace history` lists those that are stored,"
            " and the setting keep_versions says how many are kept."
        )

    def _make_current(
        self, dataset: Dataset, action: Action, by: str | None, refused: list[str] | None = None
    ) -> Dataset:
        verify(dataset.folder, dataset.manifest, allow_strays=True)
        announce = partial(note_change, self._workspace, self._feed.name, self._partition)
        self._versions.make_current(
            dataset, action, by or this_user(), refused_inputs=refused, before_commit=announce
        )
        owe_readers(self._workspace, self._feed.name, self._partition)
        return dataset

    def _require_stored(self) -> list[tuple[str, Dataset]]:
        if stored := self.stored():
            return stored
        raise InputError(
            self._versions.path.parent, f"partition {shown(self._partition)} has not been published."
        )

    def _deciding_options(self, manifest: Manifest) -> dict[str, Any]:
        defaults = {info.name: info.default for info in self._feed.pipeline.options.describe()}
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
