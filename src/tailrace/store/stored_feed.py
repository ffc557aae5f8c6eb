"""What is stored for a feed, as of one moment. Each file is read once, when it is first needed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tailrace.config.periods import Period
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import InputError
from tailrace.store.ledger import Ledger
from tailrace.store.manifest import Dataset, Manifest
from tailrace.store.partition import list_stored
from tailrace.store.versions import PartitionVersions


class StoredFeed:
    def __init__(self, workspace: Workspace, name: str, period: Period, *, repairs: bool = False) -> None:
        """With `repairs`, a local ledger's copy and link are put in order, as the catalog does."""
        self._repairs = repairs and isinstance(workspace.published, Path)
        self.workspace, self.name, self.period = workspace, name, period
        self._partitions: dict[str, PartitionVersions] = {}
        self._ledgers: dict[str, Ledger] = {}
        self._datasets: dict[tuple[str, str | None], Dataset | None] = {}

    def preload(self, known: Mapping[str, tuple[Ledger, Manifest | None]]) -> None:
        """Take these from the catalog, which spares reading each from storage."""
        for partition, (ledger, manifest) in known.items():
            self._ledgers[partition] = ledger
            if manifest:
                folder = self.partition(partition).folder(manifest.version)
                self._datasets[partition, manifest.version] = Dataset(folder, manifest)

    @cached_property
    def names(self) -> list[str]:
        return sorted(list_stored(self.workspace.published / self.name))

    @cached_property
    def periods(self) -> list[str]:
        return list(filter(self.period.has, self.names))

    def partition(self, partition: str) -> PartitionVersions:
        if partition not in self._partitions:
            self._partitions[partition] = PartitionVersions(self.workspace, self.name, partition)
        return self._partitions[partition]

    def ledger(self, partition: str) -> Ledger:
        if partition not in self._ledgers:
            stored = self.partition(partition)
            self._ledgers[partition] = stored.repair() if self._repairs else stored.ledger()
        return self._ledgers[partition]

    def open(self, partition: str, version: str | None) -> Dataset | None:
        if (partition, version) not in self._datasets:
            self._datasets[partition, version] = self.partition(partition).open(version)
        return self._datasets[partition, version]

    def published_before(self, partition: str) -> Iterator[tuple[str, str]]:
        """The earlier periods that have a current version, with that version. Newest first."""
        for index in (
            range(bisect_left(self.periods, partition) - 1, -1, -1) if self.period.has(partition) else ()
        ):
            with suppress(InputError):  # A later release wrote it.
                if version := self.ledger(self.periods[index]).current:
                    yield self.periods[index], version
