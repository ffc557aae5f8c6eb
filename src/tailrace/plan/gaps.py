"""What is not there: periods whose data never came, feeds that have fallen silent, data that no feed owns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from tailrace.config.feed import Feed
from tailrace.config.periods import Period
from tailrace.config.workspace import Workspace
from tailrace.plan.observe import Survey
from tailrace.sdk.storage.locations import list_folders
from tailrace.sdk.summary import counted, listed
from tailrace.store.partition import list_current

#: A feed's rhythm is taken from this many of its last partitions. It needs at least three.
_RHYTHM_OF = 28
#: A feed that has been silent for this long, and for as many periods, has ended: it may be an archive.
_ENDED_AFTER = timedelta(days=28)


@dataclass(frozen=True)
class Gaps:
    period: Period
    absent: Sequence[str]  #: The periods between its first and its last data that have none.
    last: str | None  #: The last period that has data.
    silent_for: int  #: How many periods have ended since.
    is_overdue: bool  #: That is longer than its rhythm or `max_days_without_data` allows.

    def silence(self) -> str | None:
        if self.last is None:
            return "it has never had data." if self.is_overdue else None
        whole = counted(self.silent_for, self.period.plural)
        return f"no data since {self.last}, which is {whole} ago." if self.silent_for else None

    def notes(self) -> Iterator[str]:
        if self.absent:
            yield f"no data came for {in_ranges(self.period, self.absent)}."
        yield from filter(None, [self.silence()])


def find_gaps(workspace: Workspace, feed: Feed, with_data: Iterable[str] | None = None) -> Gaps:
    """`with_data` spares the listings, if the partitions that have data are known."""
    period, survey = feed.period, Survey(workspace, feed)
    if with_data is None:
        unstored = set(survey.source.partitions()) - set(survey.stored.names)
        with_data = [name for name in unstored if survey.source.listing(name).has_arrived]
    now, limit = period.now(), workspace.settings.max_days_without_data.get(feed.name)
    names = sorted(name for name in {*with_data, *survey.stored.periods} if period.has(name) and name <= now)
    if not names:
        return Gaps(period, [], None, 0, limit is not None)
    every = list(period.between(names[0], max(names[-1], period.last_ended())))
    positions = {name: number for number, name in enumerate(every)}
    present = [positions[name] for name in names if name in positions]
    silent_for = len(every) - 1 - present[-1]
    silence = datetime.now(period.zone) - period.bounds(names[-1])[1]
    if limit is not None:
        is_overdue = silence.days > limit
    else:
        # The last period's files may still be on their way, so one more than its longest pause is allowed.
        longest_pause = max((b - a - 1 for a, b in pairwise(present[-_RHYTHM_OF:])), default=0)
        has_ended = silence > _ENDED_AFTER and silent_for > _RHYTHM_OF
        is_overdue = len(names) >= 3 and not feed.after and silent_for > longest_pause + 1 and not has_ended
    absent = sorted(set(every[: present[-1]]) - set(names))
    return Gaps(period, absent, names[-1], silent_for, is_overdue)


def in_ranges(period: Period, names: Sequence[str]) -> str:
    """`2026-01-02, 2026-01-05 to 2026-01-09`. The newest are named if there are many."""
    ranges: list[list[str]] = []
    for name in names:
        if ranges and period.back(name) == ranges[-1][-1]:
            ranges[-1][1:] = [name]
        else:
            ranges.append([name])
    texts = [" to ".join(ends) for ends in ranges]
    return listed(texts if len(texts) <= 10 else texts[::-1])


def unowned_data(workspace: Workspace) -> list[str]:
    """A message for each folder of datasets whose feed is gone."""
    known = {*workspace.feeds, *(problem.name for problem in workspace.problems)}
    return [
        f"{workspace.published / name}: no feed owns the {counted(len(found), 'datasets')} here."
        f" Use `tailrace rename {name} NEW`, or `tailrace erase {name}`."
        for name in list_folders(workspace.published)
        if name not in known
        and not name.startswith(".")
        and (found := list_current(workspace.published / name))
    ]
