"""The doubts that only a workspace can have: a rerun that has shrunk, and a new partition that is small."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tailrace.config.feed import Feed
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import changed_options
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.limits import Limit
from tailrace.sdk.resources import format_size
from tailrace.sdk.summary import counted
from tailrace.store.ledger import Version

FEWER_ROWS, SMALL_INPUT = "fewer-rows", "small-input"
_KEPT_SHARE, _SMALL_SHARE = 0.9, 0.2
_USUAL_OF, _USUAL_OF_AT_LEAST = 28, 3


def fewer_rows(feed: Feed, limits: Sequence[Limit], new: Version, current: Version | None) -> list[Doubt]:
    if current is None:
        return []
    rows, rows_before = new.figures["rows_out"], current.figures.get("rows_out")
    size, size_before = new.figures["input_bytes"], current.figures.get("input_bytes", 0)
    advice = "Check that its files are complete."
    if not rows and rows_before != 0:
        had = f"has {rows_before:,}" if rows_before else "may have some"
        return [Doubt(FEWER_ROWS, f"it has no {new.unit}, and the current version {had}. {advice}")]
    if (size_before and not size) or (current.content and not new.content):
        return [
            Doubt(FEWER_ROWS, f"its files are all empty, and those of the current version are not. {advice}")
        ]
    if rows_before and (current.unit, new.unit) == ("rows", "files"):
        return [
            Doubt(FEWER_ROWS, f"it has no table, and the current version has {rows_before:,} rows. {advice}")
        ]
    is_declared = any(limit.figure in ("rows_out", new.unit) and not limit.table for limit in limits)
    # Other options explain fewer rows, but not less input. A delivery may have lost its options.yaml too.
    is_explained = size >= _KEPT_SHARE * size_before and changed_options(feed, current.options, new.options)
    is_like_for_like = new.unit == current.unit and not is_explained
    follows_its_source = feed.after and size < size_before  # That source has passed its own checks.
    if (
        is_declared
        or follows_its_source
        or not (is_like_for_like and rows_before and rows < _KEPT_SHARE * rows_before)
    ):
        return []
    fall = f"{100 * (1 - rows / rows_before):.3g} % fewer than the {rows_before:,} of the current version"
    return [Doubt(FEWER_ROWS, f"it has {counted(rows, new.unit)}, {fall}. {advice}")]


def small_input(survey: Survey, limits: Sequence[Limit], partition: str, new: Version) -> list[Doubt]:
    """This goes by the sizes of inputs, so that no run waits for another."""
    feed = survey.feed
    is_declared = any(
        limit.figure == "input_bytes"
        or (limit.max_change is not None and limit.figure in ("rows_in", "rows_out", new.unit))
        for limit in limits
    )
    if is_declared or feed.after or not feed.period.has(partition):
        return []
    usual: list[float] = []
    for size, is_published in _earlier_sizes(survey, partition):
        if is_published or size >= _least(usual):  # Bad partitions in a row must not become the usual.
            usual.append(size)
    if (size := new.figures["input_bytes"]) >= _least(usual):
        return []
    return [
        Doubt(
            SMALL_INPUT,
            f"its input is {format_size(size)}, under a fifth of the"
            f" {format_size(_least(usual) / _SMALL_SHARE)} that"
            f" three quarters of the {counted(len(usual), feed.period.plural)} before it reach."
            " Check that its files are complete.",
        )
    ]


def _least(usual: Sequence[float]) -> float:
    if len(usual) < _USUAL_OF_AT_LEAST:
        return 0
    return _SMALL_SHARE * statistics.quantiles(usual, n=4, method="inclusive")[0]


def _earlier_sizes(survey: Survey, partition: str) -> Iterator[tuple[float, bool]]:
    """Oldest first, each with whether it is that of a published version."""
    period, stored = survey.feed.period, set(survey.stored.periods)
    landed = set(survey.source.partitions())
    for name in period.between(period.back(partition, _USUAL_OF), period.back(partition)):
        with suppress(TailraceError, OSError):  # That partition's own run reports it.
            ledger = survey.stored.ledger(name) if name in stored else None
            if (
                ledger
                and ledger.current
                and (size := ledger.versions[ledger.current].figures.get("input_bytes"))
            ):
                yield size, True
            elif name in landed:
                files = survey.source.listing(name).data
                if size := sum(file.size for file in files if survey.feed.pipeline.recognises(file.name)):
                    yield size, False
