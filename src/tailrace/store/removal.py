"""Remove versions, and only on proof that they can go."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import file_info, list_files
from tailrace.store.ledger import Ledger
from tailrace.store.manifest import MANIFEST, DamagedDataset, Dataset, verify
from tailrace.store.run_records import may_continue
from tailrace.store.versions import PartitionVersions, run_of

_DAY = 24 * 3600


def removable(versions: PartitionVersions, ledger: Ledger, keep: int) -> list[str]:
    """The versions that can go, by a ledger that `versions.repair` returned."""
    unfinished = [n for n in ledger.named("unfinished") if not may_continue(versions.workspace, run_of(n))]
    leftovers = [*ledger.named("removing"), *unfinished]
    old = _replaced_long_ago(ledger, versions.workspace.settings.keep_replaced_days)
    if versions.was_repaired or not (leftovers or old):
        return []
    listed = ledger.named("current", "held", "replaced", "rolled back", "dropped")
    datasets = {name: versions.open_readable(name) for name in listed}
    if any(not dataset and list_files(versions.folder(name)) for name, dataset in datasets.items()):
        return []
    # Every byte is read only if a version would go even with all of them intact.
    if not old or set(old) <= _kept(versions, ledger, datasets, keep, lambda name: True):
        return leftovers
    is_intact = cache(lambda name: _is_intact(datasets[name]))
    if not is_intact(ledger.current):
        return leftovers
    kept = _kept(versions, ledger, datasets, keep, is_intact)
    return [*leftovers, *(name for name in old if name not in kept)]


def _replaced_long_ago(ledger: Ledger, days: float) -> list[str]:
    if not ledger.current:
        return []
    # While a pin is in force, the version that it refuses is what shows the rollback if the ledger is lost.
    once_current = ledger.named("replaced") if ledger.pin else ledger.named("replaced", "rolled back")
    names = [*(name for name in once_current if name < ledger.current), *ledger.named("dropped")]
    # Of two runs at once, the one that began its version first may have committed last.
    current, later = (
        ledger.versions[ledger.current],
        (n for n in ledger.named("replaced") if n > ledger.current),
    )
    names += [name for name in later if ledger.versions[name].is_double_of(current)]
    return [name for name in names if ledger.versions[name].since <= time.time() - days * _DAY]


def _kept(
    versions: PartitionVersions,
    ledger: Ledger,
    datasets: dict[str, Dataset | None],
    keep: int,
    is_intact: Callable[[str], bool],
) -> set[str]:
    """The newest `keep` that are intact and no doubles, and the last one whose inputs are gone."""
    assert ledger.current is not None
    kept, current = {ledger.current}, ledger.versions[ledger.current]
    for name in ledger.named("replaced"):
        is_double = any(ledger.versions[name].is_double_of(ledger.versions[other]) for other in kept)
        if len(kept) < keep and not is_double and is_intact(name):
            kept.add(name)
    for name in ledger.named("replaced"):
        dataset = datasets[name]
        has_other_inputs = ledger.versions[name].input_digests != current.input_digests
        if dataset and has_other_inputs and _inputs_are_gone(versions, dataset) and is_intact(name):
            return {*kept, name}
    return kept


def _is_intact(dataset: Dataset | None) -> bool:
    with suppress(DamagedDataset, InputError):
        if dataset:
            verify(dataset.folder, dataset.manifest, allow_strays=True)
            return True
    return False


def _inputs_are_gone(versions: PartitionVersions, dataset: Dataset) -> bool:
    try:
        for entry in dataset.manifest.all_inputs():
            now = file_info(versions.workspace.resolve(entry.path))
            if (now.size, now.stamp) != (entry.size, entry.stamp):
                return True
    except OSError:
        return True
    return False


def remove_versions(versions: PartitionVersions, seen: Ledger, names: Collection[str]) -> None:
    """Remove versions that `removable` found, unless anything has changed since the ledger was `seen`."""

    def claim(ledger: Ledger) -> bool:
        if ledger.revision != seen.revision or versions.was_repaired:
            return False
        for name in names:
            if ledger.versions[name].state != "removing":
                ledger.move(name, "removing")
        return True

    def forget(ledger: Ledger) -> None:
        ledger.versions = {name: version for name, version in ledger.versions.items() if name not in names}

    # Marked first, so that no rollback can choose one, and a removal that is cut short is found again.
    is_claimed = versions.change(claim) if names else False
    if is_claimed:
        for name in names:
            _remove_own_files(versions, name)
        versions.change(forget)


def _remove_own_files(versions: PartitionVersions, name: str) -> None:
    folder, dataset = versions.folder(name), versions.open_readable(name)
    if dataset and dataset.folder == folder:
        for entry in dataset.manifest.outputs:
            (folder / entry.path).unlink(missing_ok=True)
        # Beside someone else's files the manifest stays too, to say what the folder was.
        if any(file.name != MANIFEST for file in list_files(folder)):
            return
    remove_tree(folder)
