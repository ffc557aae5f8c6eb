"""Judge a version by its feed's checks and its doubts. A check that cannot be made has not been passed."""

from __future__ import annotations

import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tailrace.config.feed import Feed
from tailrace.plan.bounds import against_bounds, against_table, result_of
from tailrace.sdk.contract import Verdict
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import InputError, UsageError, shown
from tailrace.sdk.limits import Limit
from tailrace.sdk.options import COMMON_OPTIONS, Options
from tailrace.sdk.summary import format_value
from tailrace.store.ledger import CheckResult, Comparison, Outcome, Review, Version
from tailrace.store.manifest import Dataset, Manifest, digest, missing_outputs
from tailrace.store.stored_feed import StoredFeed

log = logging.getLogger(__name__)

DRIFT = "drift"
#: How many good partitions a `max_change` takes the median of.
MEDIAN_OF = 7
#: A declared check of such a figure takes the place of that kind of doubt.
_FIGURES_OF_DOUBTS = {"lost-rows": "set_aside_share", "unread-files": "unread_files"}


def limits_of(feed: Feed, options: Options) -> list[Limit]:
    """The feed's checks, and the one that the option `max_drift` stands for."""
    max_drift = getattr(options, "max_drift", None) if feed.pipeline.check else None
    return [*feed.checks, *([Limit(figure=DRIFT, max=max_drift)] if max_drift is not None else [])]


def look_back(feed: Feed, limits: Sequence[Limit]) -> int:
    """How many earlier good partitions these checks need."""

    def needed(limit: Limit) -> int:
        if limit.max_change is None:
            return int(limit.figure == DRIFT and not limit.table)
        return MEDIAN_OF * (feed.period.per_week if limit.against else 1)

    return max(map(needed, limits), default=0)


class Checker:
    """The checks of one partition, against the earlier ones as `stored` has them."""

    def __init__(self, feed: Feed, stored: StoredFeed, partition: str, options: Options) -> None:
        self._feed, self._stored, self._partition, self.options = feed, stored, partition, options
        self.limits = limits_of(feed, options)
        is_period = feed.period.has(partition)
        #: The earlier partitions that the verdict needs, and those that the comparison needs as well.
        self.needed = look_back(feed, self.limits) if is_period else 0
        self.wanted = max(self.needed, bool(feed.pipeline.check and is_period))
        self.needs_comparison = any(limit.figure == DRIFT and not limit.table for limit in self.limits)

    @cached_property
    def baseline(self) -> dict[str, str]:
        """The good partitions that it goes by, newest first, with their versions."""
        return dict(islice(self._stored.published_before(self._partition), self.wanted))

    def is_due(self, version: Version) -> bool:
        """Whether its checks would be made differently now."""
        review = version.review
        if (
            review.was_early
            or review.checks != self.limits
            or review.accepted != self._accepted(review.doubts)
        ):
            return True
        if version.state == "held" and not self.needed:  # Another comparison would not release it.
            return False
        if review.baseline is None:  # An earlier release did not note it.
            return bool(self.baseline) and any(result.outcome == "not checked" for result in review.results)
        return any(review.baseline.get(partition) != name for partition, name in self.baseline.items())

    def as_of_now(self, version: Version) -> Review:
        """A version's review, with the checks that read no files made again if they are due."""
        if not self.is_due(version) or version.review.was_early:
            return version.review
        return self._review(version, None, version.review.doubts, version.review.comparison, None)

    def review(
        self,
        dataset: Dataset,
        version: Version,
        doubts: Sequence[Doubt],
        missing_baseline: str | None,
        *,
        compare: bool,
    ) -> Review:
        """Make every check. `missing_baseline` says why earlier partitions cannot be relied on, if so.

        Without `compare`, a comparison that no check needs is left for later, if the checks pass.
        """
        known = [*version.figures, *([DRIFT] if self._feed.pipeline.check else [])]
        if unknown := [
            limit.figure for limit in self.limits if not limit.table and limit.figure not in known
        ]:
            raise UsageError(
                f"a check of {self._feed.name} names the figure {shown(unknown[0])}, which this dataset does"
                f" not have. Its figures are: {', '.join(known)}."
                " Correct the check and run it again; the finished work is kept."
            )
        comparison = version.review.comparison
        is_left = bool(self._feed.pipeline.check) and not (compare or self.needs_comparison)
        if self._feed.pipeline.check and not is_left:
            comparison = self._compare(dataset, comparison, missing_baseline)
        review = self._review(version, dataset, doubts, comparison, missing_baseline)
        if is_left and review.failures:  # A held version gets no later comparison, and would stay due.
            return self.review(dataset, version, doubts, missing_baseline, compare=True)
        review.was_early |= is_left
        return review

    def _review(
        self,
        version: Version,
        dataset: Dataset | None,
        doubts: Sequence[Doubt],
        comparison: Comparison | None,
        missing_baseline: str | None,
    ) -> Review:
        declared, accepted = (
            {limit.figure for limit in self.limits if not limit.table},
            self._accepted(doubts),
        )
        results = [
            CheckResult(figure=d.kind, outcome="warning" if d.kind in accepted else "failed", message=str(d))
            for d in doubts
            if _FIGURES_OF_DOUBTS.get(d.kind) not in declared
        ]
        figures = version.figures | (dict(comparison.verdict.figures) if comparison else {})
        for limit in self.limits:
            if limit.table and dataset:
                results += against_table(self._feed.pipeline, dataset, limit)
            elif limit.table:
                name = f"{limit.table}.{limit.figure}"
                results += [result for result in version.review.results if result.figure == name]
            elif (value := figures.get(limit.figure)) is not None:
                results += [
                    *against_bounds(limit, value),
                    *self._against_earlier(limit, value, missing_baseline),
                ]
            elif comparison:
                reason = comparison.verdict.message.removeprefix("not checked: ")
                results.append(_not_checked(limit, reason, by_nature=not (missing_baseline or self.baseline)))
        return Review(
            checks=self.limits,
            results=results,
            comparison=comparison,
            doubts=list(doubts),
            accepted=accepted,
            baseline=self.baseline,
            was_early=missing_baseline is not None,
        )

    def _accepted(self, doubts: Sequence[Doubt]) -> list[str]:
        return sorted({doubt.kind for doubt in doubts if doubt.is_accepted(self.options.accept)})

    def _against_earlier(
        self, limit: Limit, value: float, missing_baseline: str | None
    ) -> Iterator[CheckResult]:
        if limit.max_change is None or not math.isfinite(value):
            return
        period = self._feed.period
        earlier = [name for name in self.baseline if not limit.against or self._is_same_weekday(name)]
        values = [v for name in earlier[:MEDIAN_OF] if (v := self._figure(name, limit.figure)) is not None]
        if missing_baseline or not values:
            # The first partition has no drift, so the second has none to compare its own with.
            by_nature = not missing_baseline and len(earlier) <= (limit.figure == DRIFT)
            lack = (
                f"no earlier {period.unit} has that figure"
                if earlier
                else f"there is no earlier good {period.unit}"
            )
            yield _not_checked(
                limit, f"{missing_baseline or f'{lack} to compare with'}.", by_nature=by_nature
            )
            return
        median = statistics.median(values)
        change = abs(value - median) / abs(median) if median else math.inf if value else 0.0
        over = (
            f"the last {len(values)} good {period.plural}" if values[1:] else f"the last good {period.unit}"
        )
        over += " on that day of the week" if limit.against else ""
        amount = f"a change of {change:.3g}" if math.isfinite(change) else "a change without bound"
        is_met = change <= limit.max_change + 1e-12
        bound = f"{'within' if is_met else 'above'} the max_change of {limit.max_change:g}"
        finding = (
            f"{limit.figure} is {format_value(value)}, against a median of {format_value(median)} over {over}"
        )
        yield result_of(limit, is_met, value, f"{finding}: {amount}, {bound}.")

    def _is_same_weekday(self, partition: str) -> bool:
        this, other = map(self._feed.period.start, (self._partition, partition))
        return (this.weekday(), this.hour) == (other.weekday(), other.hour)

    def _figure(self, partition: str, name: str) -> float | None:
        version = self._stored.ledger(partition).versions[self.baseline[partition]]
        comparison = version.review.comparison
        value = {**(comparison.verdict.figures if comparison else {}), **version.figures}.get(name, math.nan)
        return value if math.isfinite(value) else None

    def _compare(self, dataset: Dataset, last: Comparison | None, missing_baseline: str | None) -> Comparison:
        """Run the pipeline's own comparison with the last intact partition, unless `last` has done that."""
        check = self._feed.pipeline.check
        assert check is not None
        before = None if missing_baseline else next(self._intact_before(), None)
        options = self.options.model_dump(exclude={*COMMON_OPTIONS, "max_drift"})
        basis = digest([before and before.manifest.version, options, missing_baseline])
        if last and last.basis == basis:
            return last
        verdict, reason = (
            None,
            f"{missing_baseline or f'there is no earlier {self._feed.period.unit} to compare with'}.",
        )
        try:
            if before:
                verdict = check.run(self.options, dataset.folder, (before.manifest.partition, before.folder))
                log.info("%s", verdict.message)
        except InputError as error:  # It may be another partition's, and must not fail this run.
            before, reason, basis = None, str(error), ""
        return Comparison(
            name=check.name,
            version=dataset.manifest.version,
            compared_with=before.manifest.partition if before else None,
            verdict=verdict or Verdict(f"not checked: {reason}"),
            basis=basis,
        )

    def _intact_before(self) -> Iterator[Dataset]:
        for partition, version in self._stored.published_before(self._partition):
            dataset = self._stored.partition(partition).open_readable(version)
            if dataset and not missing_outputs(dataset.folder, dataset.manifest):
                yield dataset


def _not_checked(limit: Limit, reason: str, *, by_nature: bool) -> CheckResult:
    outcome: Outcome = "not checked" if by_nature or limit.action == "warn" else "failed"
    return CheckResult(
        figure=limit.figure, outcome=outcome, message=f"{limit.figure} was not checked: {reason}"
    )


def warnings_of(version: Version, manifest: Manifest | None, review: Review | None = None) -> list[str]:
    """All that keeps a version from being a clean one. By default, its stored review counts."""
    review = review or version.review
    warnings = [*(manifest.warnings if manifest else ()), *review.warnings]
    if version.approved_by and review.failures:
        warnings.append(f"{version.approved_by} approved this version although it failed a check.")
    return list(dict.fromkeys(warnings))
