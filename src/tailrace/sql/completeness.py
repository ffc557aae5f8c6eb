"""A total must not look complete when it lacks a partition that it selects."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.broken_feeds import FeedWithoutSettings
from tailrace.plan.sources import known_partitions
from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.summary import listed
from tailrace.sql.tables import FeedTables

log = logging.getLogger(__name__)

_NAMED = 31


def possible_partitions(workspace: Workspace, feed: Feed) -> list[str]:
    """Those that are stored or have input, and every period between them or that is still to be fetched."""
    # Whoever reads the datasets may not be allowed to list the input.
    names = known_partitions(workspace, feed.name, ignoring=(PermissionError,))
    if dated := sorted(filter(feed.period.has, names)):
        last = max(dated[-1], feed.period.last_ended()) if feed.fetch else dated[-1]
        names |= set(feed.period.between(dated[0], min(last, feed.period.now())))
    return sorted(filter(str.isprintable, names))


def check_complete(workspace: Workspace, selected: Mapping[FeedTables, set[str]], partial: bool) -> None:
    """Raise for failed or held partitions with no current version, and log what else is stale or missing."""
    from tailrace.plan.status import FeedStatus

    refused: list[str] = []
    for tables, partitions in selected.items():
        name, feed = tables.name, tables.feed
        resolver = FeedStatus(workspace, feed, partitions.__contains__, tables.stored)
        statuses = {status.partition: status for status in resolver.all()}
        found = defaultdict(list)
        for partition in sorted(partitions):
            status = statuses.get(partition)
            if status is None and not resolver.survey.stored.ledger(partition).removal:
                found["has no data for"].append(partition)
            elif status and status.version is None:
                state = "held" if status.held and status.state == "missing" else status.state
                if state in ("failed", "held") and not partial:
                    refused.append(f"{name} {partition} ({state})")
                else:
                    found["leaves out the unpublished"].append(partition)
            elif status and status.state in ("stale", "failed", "held"):
                found["has an outdated version of"].append(partition)
        if isinstance(feed, FeedWithoutSettings):
            found.pop("has an outdated version of", None)
            log.warning("%s", one_line(f"it is not known which partitions of {name} are stale: {feed.error}"))
        for finding, names in found.items():
            log.warning("%s", one_line(f"{name} {finding} {listed(names, _NAMED)}."))
    if refused:
        raise TailraceError(
            f"the answer would leave out {one_line(listed(refused, _NAMED))}. Publish them, leave them out"
            " with a condition on the column partition, or ask with --partial."
        )
