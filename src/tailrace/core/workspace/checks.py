"""Judge a version by its feed's checks, and by the few that hold with no settings."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from tailrace.core.workspace.earlier_days import MEDIAN_DAYS, EarlierDays
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import CheckResult, Comparison, Ledger, Outcome, Review
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.publishing import Dataset, PartitionVersions
from tailrace.core.workspace.sources import digest
from tailrace.sdk.contract import RESERVED_OUTPUTS, Verdict
from tailrace.sdk.errors import InputError, TailraceError, UsageError, shown
from tailrace.sdk.limits import Limit
from tailrace.sdk.options import COMMON_OPTIONS, Options
from tailrace.sdk.storage.locations import list_files
from tailrace.sdk.summary import Table, counted, format_value, label

DRIFT = "drift"
#: The name under which the check that holds an empty result is recorded.
HAS_ROWS = "has rows"


class CheckFailed(TailraceError):
    """The pipeline's own comparison failed. The dataset is published all the same."""


def figures_of(manifest: Manifest) -> dict[str, int | float]:
    """Every figure that a check may name, but for drift."""
    return {
        **manifest.figures,
        "rows_in": manifest.rows_in,
        "rows_out": manifest.rows_out,
        "set_aside_share": 1 - manifest.rows_out / manifest.rows_in if manifest.rows_in else 0.0,
        "unread_files": len(manifest.not_recognised) + len(manifest.details.get("unread_files") or ()),
    }


def standard_warnings(manifest: Manifest, current: Manifest | None) -> Iterator[str]:
    """The warnings that need no settings. The one for unread files comes with the pipeline's own."""
    rows = counted(manifest.rows_in, manifest.unit)
    if 2 * manifest.rows_out < manifest.rows_in:
        reasons = ", ".join(
            f"{count:,} {label(reason)}" for reason, count in manifest.set_aside.items() if count
        )
        yield f"over half was set aside: {manifest.rows_in - manifest.rows_out:,} of {rows} ({reasons})."
    if current and 2 * manifest.rows_out < current.rows_out:
        yield (
            f"this version has {counted(manifest.rows_out, manifest.unit)}, less than half of the"
            f" {current.rows_out:,} that the version before it had."
        )


def review_version(
    dataset: Dataset, current: Manifest | None, options: Options, earlier: EarlierDays, obstacle: str | None
) -> Review:
    """Make every check. `obstacle` says why the earlier days cannot be relied on, if they cannot."""
    feed, manifest = earlier.feed, dataset.manifest
    figures = figures_of(manifest)
    known = [*figures, *([DRIFT] if feed.pipeline.check else [])]
    for check in (check for check in feed.checks if check.figure not in known):
        raise UsageError(
            f"a check of {feed.name} names the figure {shown(check.figure)},"
            " which this dataset does not have."
            f" Its figures are: {', '.join(known)}."
            " Correct the check and run it again; the finished work is kept."
        )
    review = Review(checks=list(feed.checks))
    review.results += [
        CheckResult(
            figure=doubt.kind,
            outcome="warning" if doubt.is_accepted(options.accept) else "failed",
            message=str(doubt),
        )
        for doubt in manifest.doubts
    ]
    if current and (message := _emptiness(dataset, current)):
        review.results.append(CheckResult(figure=HAS_ROWS, outcome="failed", message=message, value=0))
    if feed.pipeline.check and any(check.figure == DRIFT for check in feed.checks):
        review.comparison = compare_with_earlier(dataset, options, earlier, obstacle)
        figures |= {k: v for k, v in review.comparison.verdict.figures.items() if k == DRIFT}
    for check in feed.checks:
        value = figures.get(check.figure)
        if value is None and review.comparison:
            review.results.append(_not_checked(check, review.comparison.verdict.message))
        elif value is not None:
            review.results += _against_bounds(check, value)
            review.results += _against_earlier(check, value, earlier, obstacle)
    return review


def _emptiness(dataset: Dataset, current: Manifest) -> str | None:
    """How a version is empty while the current one is not. Rows do not tell where they count files."""
    if current.rows_out and not dataset.manifest.rows_out:
        return f"it has no {dataset.manifest.unit}, and the current version has {current.rows_out:,}."
    if any(entry.size for entry in current.inputs) and not any(
        entry.size for entry in dataset.manifest.inputs
    ):
        return "its input files are all empty, and those of the current version were not."
    had_results = any(entry.size for entry in current.outputs if entry.path not in RESERVED_OUTPUTS)
    if had_results and not any(
        file.size for file in list_files(dataset.folder) if file.name not in RESERVED_OUTPUTS
    ):
        return "it has no file with any content, and the current version has."
    return None


def _against_bounds(check: Limit, value: int | float) -> Iterator[CheckResult]:
    if not math.isfinite(value):
        yield _result(check, False, value, f"{check.figure} is {value}, which is no number.")
        return
    for bound, name, beyond in ((check.min, "minimum", "below"), (check.max, "maximum", "above")):
        if bound is not None:
            is_met = value >= bound if name == "minimum" else value <= bound
            # A value that is just past its limit must not be rounded onto it.
            number = (
                format_value(value) if is_met or format_value(value) != format_value(bound) else repr(value)
            )
            relation = f"and the {name} is" if is_met else f"{beyond} the {name} of"
            yield _result(check, is_met, value, f"{check.figure} is {number}, {relation} {bound:,.12g}.")


def _against_earlier(
    check: Limit, value: float, earlier: EarlierDays, obstacle: str | None
) -> Iterator[CheckResult]:
    if check.max_change is None or not math.isfinite(value):
        return
    values = [
        v for day in earlier.good[:MEDIAN_DAYS] if (v := _figure(earlier, day, check.figure)) is not None
    ]
    if obstacle or not values:
        yield _not_checked(check, f"{obstacle or 'there is no earlier good day to compare with'}.")
        return
    median = statistics.median(values)
    change = abs(value - median) / abs(median) if median else math.inf if value else 0.0
    days = "the last good day" if len(values) == 1 else f"the last {len(values)} good days"
    amount = f"a change of {change:.3g}" if math.isfinite(change) else "a change without bound"
    is_met = change <= check.max_change + 1e-12
    limit = f"{'within' if is_met else 'above'} the max_change of {check.max_change:g}"
    message = (
        f"{check.figure} is {format_value(value)}, against a median of {format_value(median)} over {days}"
    )
    yield _result(check, is_met, value, f"{message}: {amount}, {limit}.")


def _figure(earlier: EarlierDays, day: Dataset, name: str) -> float | None:
    figures = figures_of(day.manifest)
    if name == DRIFT and name not in figures:
        comparison = read_comparison(earlier.workspace, earlier.feed.name, day.manifest)
        return comparison.verdict.figures.get(DRIFT) if comparison else None
    return figures[name] if math.isfinite(figures.get(name, math.nan)) else None


def _result(check: Limit, is_met: bool, value: int | float, message: str) -> CheckResult:
    outcome: Outcome = "passed" if is_met else "failed" if check.action == "hold" else "warning"
    return CheckResult(figure=check.figure, outcome=outcome, message=message, value=value)


def _not_checked(check: Limit, reason: str) -> CheckResult:
    message = f"{check.figure} was not checked: {reason.removeprefix('not checked: ')}"
    return CheckResult(figure=check.figure, outcome="not checked", message=message)


def compare_with_earlier(
    dataset: Dataset,
    options: Options,
    earlier: EarlierDays,
    obstacle: str | None,
    last: Comparison | None = None,
) -> Comparison:
    """Run the pipeline's own check against the last good day, unless `last` did so on the same basis."""
    check = earlier.feed.pipeline.check
    assert check is not None
    day = earlier.good[0] if earlier.good and not obstacle else None
    basis = digest([day and day.manifest.version, options.model_dump(exclude=set(COMMON_OPTIONS)), obstacle])
    if last and last.basis == basis:
        return last
    verdict, reason = None, f"{obstacle or 'there is no earlier day to compare with'}."
    try:
        if day:
            verdict = check.run(options, dataset.folder, (day.manifest.partition, day.folder))
    except InputError as error:  # A fault of another day must not fail this one.
        day, reason, basis = None, str(error), ""
    return Comparison(
        name=check.name,
        version=dataset.manifest.version,
        compared_with=day.manifest.partition if day else None,
        verdict=verdict or Verdict(True, f"not checked: {reason}"),
        basis=basis,
    )


def read_comparison(workspace: Workspace, feed: str, manifest: Manifest) -> Comparison | None:
    """The stored comparison of one version with the day before it."""
    review = (
        PartitionVersions(workspace.published, feed, manifest.partition)
        .ledger()
        .reviews.get(manifest.version)
    )
    if review and review.comparison:
        return review.comparison
    from_release_1 = Comparison.read(workspace.state / "checks" / feed / f"{manifest.partition}.json")
    return from_release_1 if from_release_1 and from_release_1.version == manifest.version else None


def review_of(feed: Feed, manifest: Manifest, ledger: Ledger) -> Review:
    """A version's review. If the checks have changed since, those that need no other day are made now."""
    review = ledger.reviews.get(manifest.version) or Review()
    if review.checks == list(feed.checks):
        return review
    figures = {**(review.comparison.verdict.figures if review.comparison else {}), **figures_of(manifest)}
    changed = {
        check.figure
        for check in (*feed.checks, *review.checks)
        if (check in feed.checks) != (check in review.checks)
    }
    results = [result for result in review.results if result.figure not in changed]
    for check in (check for check in feed.checks if check.figure in changed & figures.keys()):
        results += _against_bounds(check, figures[check.figure])
    return Review(checks=list(feed.checks), results=results, comparison=review.comparison)


def warnings_of(feed: Feed, manifest: Manifest, ledger: Ledger) -> list[str]:
    """All that keeps a version from being a clean one."""
    review = review_of(feed, manifest, ledger)
    warnings = [*manifest.warnings, *standard_warnings(manifest, None), *review.warnings]
    approvals = [
        c for c in ledger.history(manifest.version) if (c.action, c.version) == ("approved", manifest.version)
    ]
    if approvals and review.failures:
        warnings.append(f"{approvals[0].by} approved this version although it failed a check.")
    return list(dict.fromkeys(warnings))


def checks_table(results: Sequence[CheckResult]) -> list[Table]:
    rows = [(result.figure, result.outcome, result.message) for result in results]
    return [Table("Checks", ["Figure", "Outcome", "Finding"], rows)] if rows else []
