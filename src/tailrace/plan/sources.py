"""The input of a feed with `after`: which partitions of which feeds it reads, and their files."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from tailrace.config.feed import Feed
from tailrace.config.periods import unit_of
from tailrace.config.workspace import Workspace
from tailrace.plan.inputs import FileSource, suggestion
from tailrace.plan.listing import Listing
from tailrace.sdk.contract import RESERVED_OUTPUTS
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import FileInfo, list_files
from tailrace.store.manifest import MANIFEST, DamagedDataset, SourceEntry, missing_outputs
from tailrace.store.partition import list_stored
from tailrace.store.stored_feed import StoredFeed


def source_of(workspace: Workspace, feed: Feed) -> FileSource | DatasetSource:
    return DatasetSource(workspace, feed) if feed.after else FileSource(workspace, feed)


def known_partitions(
    workspace: Workspace, name: str, *, ignoring: tuple[type[OSError], ...] = ()
) -> set[str]:
    """A feed's partitions that are stored or have input. Only the stored ones if it cannot be used."""
    names = list_stored(workspace.published / name)
    if feed := workspace.feeds.get(name):
        with suppress(*ignoring):
            names.update(source_of(workspace, feed).partitions())
    return names


class DatasetSource:
    """It reads each ledger and dataset once, so do not keep it."""

    def __init__(self, workspace: Workspace, feed: Feed) -> None:
        self._workspace, self._feed = workspace, feed
        self._stored = {name: StoredFeed(workspace, name, period) for name, period in feed.after.items()}
        self.root = (
            workspace.published if len(feed.after) > 1 else workspace.published / next(iter(feed.after))
        )
        self._known, self._files = cache(self._list_known), cache(self._list_files)

    def partitions(self) -> list[str]:
        """Those for whose own period a source has published something."""
        return self._partitions

    @cached_property
    def _partitions(self) -> list[str]:
        return sorted(
            {
                self._covering(source, name)
                for source, stored in self._stored.items()
                for name in stored.names
                if stored.ledger(name).current
            }
        )

    def _covering(self, source: str, partition: str) -> str:
        period = self._feed.after[source]
        return self._feed.period.at(period.start(partition)) if period.has(partition) else partition

    def members(self, partition: str) -> list[tuple[str, str]]:
        """Each feed and partition that a partition reads, whether it is there or not. Oldest first."""
        feed, window = self._feed, self._feed.window
        found = []
        for source, period in feed.after.items():
            if feed.period.has(partition):
                own, last = period.covering(partition, partition)
                first = min(own, next(filter(period.has, self._known(source)), own)) if window else own
                if isinstance(window, int):
                    first = max(first, period.covering(feed.period.back(partition, window - 1), partition)[0])
                found += [
                    (period.start(name).isoformat(), source, name) for name in period.between(first, last)
                ]
            elif not (feed.gathers and unit_of(partition)):
                earlier = (
                    [n for n in self._known(source) if n < partition and not unit_of(n)] if window else []
                )
                names = [*earlier, partition][-window if isinstance(window, int) else 0 :]
                found += [(name, source, name) for name in names]
        return [(source, name) for _, source, name in sorted(found, key=lambda member: member[0])]

    def reading(self, changed: Iterable[tuple[str, str]]) -> dict[str, str]:
        """The partitions that read any of these feeds' partitions, or will, each with one such feed."""
        members = set(changed)
        found = {self._covering(source, partition): source for source, partition in sorted(members)}
        window = self._feed.window
        if not window:
            return found
        names = sorted({*self._partitions, *found})
        reach = len(names) if window == "all" else window
        near = {name for own in found for name in names[bisect_left(names, own) :][:reach]}
        for name in sorted(near - found.keys()):
            if read := members.intersection(self.members(name)):
                found[name] = min(read)[0]
        return found

    def listing(self, partition: str) -> Listing:
        files, checksums, sources, missing, has_expired = list[FileInfo](), {}, [], [], False
        newest, has_its_own = 0.0, False
        for source, name in self.members(partition):
            ledger = self._stored[source].ledger(name)
            if version := ledger.current:
                prefix = f"{source}/{name}/" if self._feed.gathers else ""
                for file, sha256 in self._files(source, name, version):
                    files.append(replace(file, name=prefix + file.name))
                    checksums[prefix + file.name] = sha256
                sources.append(SourceEntry(feed=source, partition=name, version=version))
                newest = max(newest, ledger.versions[version].since)
                has_its_own |= self._covering(source, name) == partition
            elif not (ledger.removal and ledger.removal.action == "erased"):
                missing.append(f"{source}/{name}")
                has_expired |= ledger.removal is not None
        if not has_its_own:
            return Listing(self.root / partition, [])
        first = sources[0]
        folder = self._stored[first.feed].partition(first.partition).folder(first.version)
        listing = Listing(self.root if self._feed.gathers else folder, files)
        listing.data, listing.is_own_folder = files, False  # No name has a special meaning here.
        listing.published_checksums, listing.sources, listing.missing_sources = checksums, sources, missing
        period = self._feed.period
        ended = period.bounds(partition)[1].timestamp() if period.has(partition) else newest
        listing.waits_until = ended + self._workspace.settings.wait_minutes * 60
        listing.has_expired_sources = has_expired
        return listing

    def no_data(self, partition: str) -> InputError:
        cause = f"no data here: {' or '.join(self._feed.after)} has not published this partition."
        return InputError(self.root / partition, cause + suggestion(partition, self._partitions))

    def _list_known(self, source: str) -> list[str]:
        """Also those that have only input, since a member that has failed must not be left out."""
        return sorted(known_partitions(self._workspace, source))

    def _list_files(self, source: str, partition: str, version: str) -> list[tuple[FileInfo, str]]:
        dataset = self._stored[source].open(partition, version)
        if dataset is None:
            raise DamagedDataset(
                self._stored[source].partition(partition).folder(version), [f"{MANIFEST}: missing"]
            )
        if problems := missing_outputs(dataset.folder, dataset.manifest):
            raise DamagedDataset(dataset.folder, problems)
        checksums = {e.path: e.sha256 for e in dataset.manifest.outputs if e.path not in RESERVED_OUTPUTS}
        return [(file, checksums[file.name]) for file in list_files(dataset.folder) if file.name in checksums]
