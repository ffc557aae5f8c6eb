"""A total must not look complete when it lacks a partition that it selects."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from tailrace.config.workspace import Workspace
from tailrace.plan.sources import source_of
from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.summary import listed
from tailrace.store.partition import list_stored

log = logging.getLogger(__name__)

_NAMED = 31


def possible_partitions(workspace: Workspace, name: str) -> list[str]:
    """Those that are stored or have input, and every period between them or that is still to be fetched."""
    feed, names = workspace.feed(name), list_stored(workspace.published / name)
    with suppress(TailraceError, OSError):  # Whoever reads the datasets may not be allowed to list the input.
        names |= set(source_of(workspace, feed).partitions())
    if dated := sorted(filter(feed.period.has, names)):
        last = max(dated[-1], feed.period.last_ended()) if feed.fetch else dated[-1]
        names |= set(feed.period.between(dated[0], min(last, feed.period.now())))
    return sorted(filter(str.isprintable, names))


def check_complete(workspace: Workspace, selected: Mapping[str, set[str]], partial: bool) -> None:
    """Raise for failed or held partitions with no current version, and log what else is stale or missing."""
    from tailrace.plan.status import FeedStatus

    refused: list[str] = []
    for name, partitions in selected.items():
        resolver = FeedStatus(workspace, workspace.feed(name), partitions.__contains__)
        statuses = {status.partition: status for status in resolver.all()}
        found = defaultdict(list)
        for partition in sorted(partitions):
            status = statuses.get(partition)
            if status is None and not resolver.survey.stored.ledger(partition).removal:
                found["has no data for"].append(partition)
            elif status and status.version is None:
                is_refused = status.state in ("failed", "held") and not partial
                (refused if is_refused else found["leaves out the unpublished"]).append(
                    f"{name} {partition} ({status.state})" if is_refused else partition
                )
            elif status and status.state in ("stale", "failed", "held"):
                found["has an outdated version of"].append(partition)
        for finding, names in found.items():
            log.warning("%s", one_line(f"{name} {finding} {listed(names, _NAMED)}."))
    if refused:
        raise TailraceError(
            f"the answer would leave out {one_line(listed(refused, _NAMED))}. Publish"
            " them, leave them out with a"
            " condition on the column partition, or ask with --partial."
        )
