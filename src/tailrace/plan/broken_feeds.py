"""A mistake in a feed's settings hides none of its data from the commands that only read what is stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from tailrace.config.feed import Feed
from tailrace.config.periods import Period, unit_of
from tailrace.config.settings import Layer
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import UsageError
from tailrace.sdk.options import Options
from tailrace.sdk.partitions import check_partition
from tailrace.store.partition import StoredPartition, list_stored


@dataclass(frozen=True, kw_only=True)
class FeedWithoutSettings(Feed):
    """A feed as far as its datasets show it. Whatever needs its options gets the error in its settings."""

    error: str

    def options(self, layers: Sequence[Layer] = ()) -> tuple[Options, dict[str, str]]:
        raise UsageError(self.error)


def feed_to_read(workspace: Workspace, name: str) -> Feed | None:
    """The feed, or else its stand-in. None if the pipeline that made its datasets cannot be loaded either.

    Raises what is wrong with the feed only if nothing is stored for it.
    """
    try:
        return workspace.feed(name)
    except UsageError as error:
        partitions = sorted(list_stored(workspace.published / check_partition(name)), reverse=True)
        if not partitions:
            raise
        message = str(error)
    for partition in partitions:
        stored = StoredPartition(workspace.published, name, partition)
        ledger = stored.ledger()
        dataset = stored.open_readable(ledger.current or ledger.held)
        if dataset is None:
            continue
        if (pipeline := workspace.feeds.pipelines.get(dataset.manifest.pipeline)) is None:
            break
        unit = next(filter(None, map(unit_of, partitions)), None) or "day"
        period = Period(unit, ZoneInfo(workspace.settings.timezone))
        return FeedWithoutSettings(name=name, pipeline=pipeline, period=period, after={}, error=message)
    return None
