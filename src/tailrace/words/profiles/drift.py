"""How two profiles' words differ, and the check of a day against the one before."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk import Table
from tailrace.sdk.contract import Verdict
from tailrace.sdk.direct import direct_job
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.counts import BATCH_BYTES, BY_KEY, Counts, TopRows, rebatch
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Change, Comparison, shorten
from tailrace.words.profiles.merging import check_same_tokenizer
from tailrace.words.profiles.summary import Profile, open_profile
from tailrace.words.profiles.tables import read_table

_SMOOTHING = 0.5
_CHECK_ROWS = 20


def compare_profiles(
    before: Profile, after: Profile, limit: int, options: WordsOptions, meter: Meter
) -> Comparison:
    check_same_tokenizer([before, after])
    totals = np.array([before.summary.words, after.summary.words])
    meter.start(before.summary.distinct_words + after.summary.distinct_words, "words")

    def side_by_side() -> Iterator[Counts]:
        for profile, column in ((before, (1, 0)), (after, (0, 1))):
            for batch in read_table(profile, "words"):
                meter.advance(len(batch))
                yield Counts(batch.keys, np.outer(batch.count, column))

    new, lost, shifted = TopRows(limit), TopRows(limit), TopRows(limit)
    divergence, new_words, lost_words = 0.0, 0, 0
    with direct_job(options, []) as job:
        # Batches are cut at the same rows whatever the memory, so that the sum is rounded the same way.
        for batch in rebatch(
            sort_counts(side_by_side(), BY_KEY, ResourceBudget.of(job).share(0.5)), BATCH_BYTES
        ):
            was, now = batch.values.T
            divergence += _divergence(batch.values / np.maximum(totals, 1))
            new_words += int(np.count_nonzero(was == 0))
            lost_words += int(np.count_nonzero(now == 0))
            new.add(batch, now * (was == 0))
            lost.add(batch, was * (now == 0))
            shifted.add(batch, abs(_shift(batch.values, totals)[1]) * ((was > 0) & (now > 0)))
    # Text and no text have nothing in common.
    divergence = min(1.0, max(0.0, divergence)) if totals.all() else float(totals.any())
    lists = (_changes(best.rows(), totals) for best in (new, lost, shifted))
    return Comparison(divergence, int(totals[0]), int(totals[1]), new_words, lost_words, *lists)


def _divergence(shares: NDArray[Any]) -> float:
    """These words' part of the Jensen-Shannon divergence, in bits."""
    ratios = np.divide(shares, shares.mean(axis=1, keepdims=True), np.ones_like(shares), where=shares > 0)
    return float((shares * np.log2(ratios)).sum()) / 2


def _shift(counts: NDArray[Any], totals: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each word's smoothed log-odds ratio, and that over its standard error."""
    hits, misses = counts + _SMOOTHING, np.maximum(totals - counts, 0) + _SMOOTHING
    log_odds = np.diff(np.log(hits / misses), axis=1)[:, 0]
    return log_odds, log_odds / np.sqrt((1 / hits + 1 / misses).sum(axis=1))


def _changes(counts: Counts, totals: NDArray[Any]) -> list[Change]:
    if not counts:
        return []
    rows = zip(*counts.values.T.tolist(), *(s.tolist() for s in _shift(counts.values, totals)), strict=True)
    return [Change(counts.keys.item(number).decode(), *row) for number, row in enumerate(rows)]


def check_drift(options: WordsOptions, folder: Location, earlier: tuple[str, Location]) -> Verdict:
    day, limit = earlier[0], options.max_drift
    before, after = open_profile(earlier[1]), open_profile(folder)
    if before.summary.tokenizer != after.summary.tokenizer:
        return Verdict(
            limit is None, f"{day} was counted with another tokenizer, so drift cannot be measured."
        )
    found = compare_profiles(before, after, _CHECK_ROWS, options, Meter())
    passed = limit is None or found.divergence <= limit
    bound = (
        "no limit is set" if limit is None else f"{'within' if passed else 'above'} the limit of {limit:g}"
    )
    figures = {
        "drift": found.divergence,
        "divergence": found.divergence,
        "new_words": found.new_words,
        "lost_words": found.lost_words,
    }
    columns = ["Word", f"Count on {day}", "Count now", "z"]
    tables = [
        Table(title, columns, [[shorten(c.word), c.before, c.after, round(c.z, 1)] for c in changes])
        for title, changes in (("Most shifted", found.shifted), ("New", found.new), ("Lost", found.lost))
        if changes
    ]
    message = f"the Jensen-Shannon divergence from {day} is {found.divergence:.4f} ({bound})."
    return Verdict(passed, message, figures, tables)
