"""How two profiles' words differ, and the check of a day against the one before."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailrace.sdk import Table
from tailrace.sdk.arrow import to_numpy
from tailrace.sdk.contract import Verdict
from tailrace.sdk.direct import direct_job
from tailrace.sdk.doubts import require_accepted
from tailrace.sdk.errors import one_line
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.counts import BATCH_BYTES, BY_KEY, Counts, TopRows, rebatch
from tailrace.words.counting.groups import GROUP_FIGURES, NO_GROUP, split_prefixes
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Change, Comparison, GroupDrift, group_name, shorten
from tailrace.words.profiles.rules import check_same_tokenizer, doubts_about_tables
from tailrace.words.profiles.summary import Profile, open_profile
from tailrace.words.profiles.tables import read_table
from tailrace.words.text.strings import Strings

_SMOOTHING = 0.5
_CHECK_ROWS = 20


def compare_profiles(
    before: Profile, after: Profile, limit: int, options: WordsOptions, meter: Meter
) -> Comparison:
    check_same_tokenizer([before, after])
    warnings = require_accepted(doubts_about_tables([before, after]), options.accept)
    totals = np.array([before.summary.words, after.summary.words])
    meter.start(before.summary.distinct_words + after.summary.distinct_words, "words")

    def side_by_side(name: str, budget: ResourceBudget) -> Iterator[Counts]:
        def rows() -> Iterator[Counts]:
            for profile, column in ((before, (1, 0)), (after, (0, 1))):
                for batch in read_table(profile, name):
                    meter.advance(len(batch) if name == "words" else 0)
                    yield Counts(batch.keys, np.outer(batch.count, column))

        # Batches are cut at the same rows whatever the memory, so that the sum is rounded the same way.
        return rebatch(sort_counts(rows(), BY_KEY, budget), BATCH_BYTES)

    new, lost, shifted = TopRows(limit), TopRows(limit), TopRows(limit)
    divergence, new_words, lost_words = 0.0, 0, 0
    with direct_job(options, []) as job:
        budget, column = ResourceBudget.of(job).share(0.5), before.summary.group_column
        has_groups = column and column == after.summary.group_column
        groups = _group_drifts(before, after, side_by_side("group_words", budget)) if has_groups else []
        for batch in side_by_side("words", budget):
            was, now = batch.values.T
            divergence += float(_divergences(batch.values, totals).sum())
            new_words += int(np.count_nonzero(was == 0))
            lost_words += int(np.count_nonzero(now == 0))
            new.add(batch, now * (was == 0))
            lost.add(batch, was * (now == 0))
            shifted.add(batch, abs(_shift(batch.values, totals)[1]) * ((was > 0) & (now > 0)))
    most_new, most_lost, most_shifted = (_changes(best.rows(), totals) for best in (new, lost, shifted))
    figures = (_bounded(divergence, totals), int(totals[0]), int(totals[1]), new_words, lost_words)
    return Comparison(*figures, most_new, most_lost, most_shifted, groups, warnings)


def _divergences(counts: NDArray[Any], totals: NDArray[Any]) -> NDArray[Any]:
    """Each word's part of the Jensen-Shannon divergence, in bits."""
    shares = counts / np.maximum(totals, 1)
    ratios = np.divide(shares, shares.mean(axis=1, keepdims=True), np.ones_like(shares), where=shares > 0)
    return np.asarray((shares * np.log2(ratios)).sum(axis=1) / 2)


def _bounded(divergence: float, totals: NDArray[Any]) -> float:
    """Text and no text have nothing in common."""
    return min(1.0, max(0.0, divergence)) if totals.all() else float(totals.any())


def _group_drifts(before: Profile, after: Profile, group_words: Iterator[Counts]) -> list[GroupDrift]:
    numbers: dict[bytes, int] = {}

    def numbered(groups: Strings) -> NDArray[Any]:
        coded = groups.to_arrow(pa.binary()).dictionary_encode()
        known = [numbers.setdefault(name, len(numbers)) for name in coded.dictionary.to_pylist()]
        return np.array(known, np.int64)[to_numpy(coded.indices)]

    sides = [[(numbered(b.keys), b.values) for b in read_table(p, "groups")] for p in (before, after)]
    (documents, totals), sums = np.zeros((2, len(numbers), 2), np.int64), np.zeros(len(numbers))
    for side, batches in enumerate(sides):
        for rows, values in batches:
            documents[rows, side], totals[rows, side] = values[:, 0], values[:, GROUP_FIGURES.index("words")]
    for batch in group_words:
        rows = numbered(split_prefixes(batch.keys)[0])
        np.add.at(sums, rows, _divergences(batch.values, totals[rows]))
    drifts = [
        GroupDrift(
            None if name == NO_GROUP else name.decode(),
            _bounded(float(sums[n]), totals[n]),
            *documents[n].tolist(),
        )
        for name, n in numbers.items()
        if documents[n].any()
    ]
    return sorted(
        drifts, key=lambda drift: (drift.documents_after > 0, -drift.divergence, -drift.documents_before)
    )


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
    day = earlier[0]
    before, after = open_profile(earlier[1]), open_profile(folder)
    if before.summary.rules != after.summary.rules:
        return Verdict(f"{day} was counted with another tokenizer, so drift cannot be measured.")
    # An upgrade of ICU changes few words. The message says so, and the day is still compared.
    found = compare_profiles(
        before, after, _CHECK_ROWS, options.model_copy(update={"accept": ["all"]}), Meter()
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
    message = f"the Jensen-Shannon divergence from {day} is {found.divergence:.4f}."
    if found.groups:
        vanished = [group_name(drift.group) for drift in found.groups if not drift.documents_after]
        figures["lost_groups"] = len(vanished)
        message += (
            f" Groups that vanished: {one_line(', '.join(vanished[:5]))}{', ...' if vanished[5:] else ''}."
            if vanished
            else ""
        )
        rows = [
            [group_name(g.group), round(g.divergence, 4), g.documents_before, g.documents_after]
            for g in found.groups[:_CHECK_ROWS]
        ]
        tables.append(Table("Groups", ["Group", "Divergence", f"Documents on {day}", "Documents now"], rows))
    if found.warnings:
        message += (
            f" That day used {before.summary.unicode_version}, so a few words may differ for that reason."
        )
    return Verdict(message, figures, tables)
