"""A workspace's published days."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from datetime import date, timedelta

import tailrace
from tailrace.sdk import InputError, UsageError
from tailrace.sdk.datasets import (
    Workspace,
    as_day,
    check_partition,
    list_current,
    open_dataset,
    require_current,
)
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.summary import counted

_is_period = re.compile(r"\d{4}-(?:W\d\d|\d\d(?:-\d\d(?:T\d\d\S*)?)?)").fullmatch


def _published(home: str | None, feed: str) -> Location:
    workspace = Workspace(home)
    if (pipeline := workspace.feed(feed).pipeline.name) != "traces":
        raise UsageError(f"the feed {feed} runs the pipeline {pipeline}, and not traces.")
    return workspace.published


def published_day(home: str | None, feed: str, partition: str) -> Location:
    return require_current(_published(home, feed), feed, check_partition(partition)).folder


def published_days(
    home: str | None, feed: str, first: str, last: str
) -> tuple[dict[str, Location], list[str]]:
    """The datasets of a range of days, and the days in it that have none."""
    start, end = _day(first), _day(last)
    if start > end:
        raise UsageError(f"the range starts ({first}) after it ends ({last}).")
    published = _published(home, feed)
    current = list_current(published / feed)
    days = [str(start + timedelta(number)) for number in range((end - start).days + 1)]
    roots = {day: require_current(published, feed, day).folder for day in days if day in current}
    if not roots:
        raise InputError(published / feed, f"no day from {first} to {last} has been published.")
    return roots, [day for day in days if day not in current]


def doubts_about_days(
    home: str | None, feed: str, used: Collection[str], missing: list[str]
) -> Iterator[Doubt]:
    if missing:
        listed = ", ".join(missing[:10]) + (" and more" if missing[10:] else "")
        advice = f"Publish them with `tailrace backfill {feed}`, or narrow --from and --to."
        yield Doubt(
            "missing-days",
            f"{counted(len(missing), 'days')} of the range would be missing, not published: {listed}. "
            f"{advice}",
        )
    states = [row for row in tailrace.status(feed, home=home) if row["partition"] in used]
    if stale := [
        f"{row['partition']} is {row['state']} ({row['detail']})"
        for row in states
        if row["state"] != "published"
    ]:
        listed = "; ".join(stale[:3]) + (" and more" if stale[3:] else "")
        advice = f"Bring them up to date with `tailrace backfill {feed}`."
        yield Doubt(
            "stale-days",
            f"{counted(len(stale), 'days')} would be merged from a stale dataset: {listed}. {advice}",
        )


def _day(text: str) -> date:
    if (day := as_day(text)) is None:
        raise UsageError(f"{shown(text)} is not a day such as 2026-01-31.")
    return day


def dataset_root(place: Location) -> Location:
    """A published partition resolves to its current version, which a later run cannot change."""
    try:
        dataset = open_dataset(place)
    except InputError:
        if (place / "processed").is_dir():
            raise
        return place  # Exports may come with a manifest.json of their own.
    return dataset.folder if dataset else place


def day_or_path(home: str | None, feed: str, text: str) -> Location:
    """A period such as 2026-01-31 is the feed's published one, unless a file or folder has that name."""
    place = locate(text)
    return published_day(home, feed, text) if _is_period(text) and not place.exists() else place
