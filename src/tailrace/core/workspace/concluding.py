"""The end of a run: make its work a version, check that, and then publish it or hold it."""

from __future__ import annotations

import logging
import shlex
from dataclasses import replace
from functools import partial

from tailrace.core.workspace.announcements import note_change
from tailrace.core.workspace.checks import (
    HAS_ROWS,
    CheckFailed,
    checks_table,
    compare_with_earlier,
    review_version,
    standard_warnings,
    warnings_of,
)
from tailrace.core.workspace.earlier_days import EarlierDays, days_needed, wait_in_process
from tailrace.core.workspace.expecting import owe_readers
from tailrace.core.workspace.history import this_user
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Ledger, Review
from tailrace.core.workspace.manifest import Manifest, missing_outputs, verify
from tailrace.core.workspace.publishing import Dataset, require_current
from tailrace.core.workspace.recipes import Request, partition_options
from tailrace.core.workspace.runner import Run, new_record
from tailrace.core.workspace.runs import Process, beating, read_progress
from tailrace.core.workspace.sources import FeedSource, Listing
from tailrace.core.workspace.work import WorkLost
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.meter import Meter
from tailrace.sdk.options import Options
from tailrace.sdk.report.page import REPORT, timeline, write_report
from tailrace.sdk.summary import counted

log = logging.getLogger(__name__)


class Held(TailraceError):
    """A version failed a check. It is stored whole, and is not the current one."""


def run_partition(workspace: Workspace, feed: str, request: Request, meter: Meter | None = None) -> Run:
    """Do a whole run in this process."""
    run = Run(
        workspace, new_record(workspace.feed(feed).name, request.partition, process=Process.this()), meter
    )
    try:
        if run.prepare(request):
            run.stages.run_all()
        if not run.record.is_over:
            on_wait = partial(run.set_state, "waiting")
            publish(run, wait_in_process(days_for_checks(run), on_wait))
    except BaseException as error:
        run.fail(error)
        raise
    if run.record.state != "skipped":
        check_published(run, wait_in_process(days_for_later_checks(run), partial(log.info, "Waiting: %s")))
    return run


def days_for_checks(run: Run) -> EarlierDays:
    """The earlier days that `publish` needs."""
    return EarlierDays(run.workspace, run.feed, run.record.partition, days_needed(run.feed))


def days_for_later_checks(run: Run) -> EarlierDays:
    """The earlier days that `check_published` needs."""
    count = days_needed(run.feed) if run.record.state == "unchanged" else 0  # Its checks may be made again.
    return EarlierDays(
        run.workspace, run.feed, run.record.partition, max(count, bool(run.feed.pipeline.check))
    )


def publish(run: Run, obstacle: str | None = None) -> None:
    """End a run whose stages are done. `obstacle` says why earlier days cannot be checked against, if so."""
    record, current = run.record, run.current()
    if record.state == "waiting":
        run.set_state("running")
    if current and _is_own(run, current.manifest):  # A retry, after the commit.
        _end_published(run, current)
        return
    if current and _is_a_double(run, current):
        record.version = current.manifest.version
        run.end("unchanged", "another run has just published the same inputs and options.")
        return
    with beating(run.workspace, record, "publish", 0, run.meter):
        make = _review_held_version if record.rechecks else _store_version
        dataset, review = make(run, current.manifest if current else None, obstacle)
        version = record.version = dataset.manifest.version
        if review.failures:
            run.versions.hold(version, review)
        else:
            _commit(run, dataset, review)
    if not review.failures:
        _end_published(run, dataset)
        return
    record.stages = read_progress(run.workspace, record)
    record.warnings = [
        w for w in warnings_of(run.feed, dataset.manifest, run.versions.ledger()) if w not in review.failures
    ]
    for warning in record.warnings:
        log.warning("%s", warning)
    run.end("held", " ".join(review.failures))
    raise Held(_ways_on(run, review, has_current=current is not None))


def _is_own(run: Run, manifest: Manifest) -> bool:
    is_from_this_attempt = manifest.run_id == run.record.id and manifest.published_since(run.record.started)
    return is_from_this_attempt or manifest.version == run.record.rechecks


def _is_a_double(run: Run, current: Dataset) -> bool:
    """A second copy would push the version that one may want to roll back to out of `keep_versions`."""
    if run.record.rechecks or run.request.force or not current.manifest.published_since(run.record.started):
        return False
    is_same = current.manifest.fingerprint == run.stages.recipe.fingerprint
    return is_same and not missing_outputs(current.folder, current.manifest)


def _store_version(run: Run, current: Manifest | None, obstacle: str | None) -> tuple[Dataset, Review]:
    stages = run.stages
    stages.mend()
    summary, manifest = stages.sum_up()
    manifest.warnings += standard_warnings(manifest, current)
    output = stages.work.output
    review = review_version(
        Dataset(output, manifest), current, stages.options, days_for_checks(run), obstacle
    )
    summary = replace(summary, warnings=[*review.warnings, *manifest.warnings])
    more = [*checks_table(review.results), *timeline([stage.model_dump() for stage in manifest.stages])]
    manifest.warnings += write_report(output / REPORT, run.feed.pipeline, summary, manifest.partition, more)
    manifest.outputs = stages.outputs()
    return run.versions.store(output, manifest, run.check_inputs), review


def _review_held_version(run: Run, current: Manifest | None, obstacle: str | None) -> tuple[Dataset, Review]:
    held = run.versions.held()
    if held is None or held.manifest.version != run.record.rechecks:
        raise WorkLost(run.versions.folder(run.record.rechecks or ""))
    review = review_version(held, current, _options_today(run, held.manifest), days_for_checks(run), obstacle)
    earlier = run.versions.ledger().reviews.get(held.manifest.version) or Review()
    # A check that failed, and cannot be made now, has not been passed.
    unmade = {result.figure for result in review.results if result.outcome == "not checked"}
    if any(check.figure in unmade and check in earlier.checks for check in review.checks):
        review.results += [
            r
            for r in earlier.results
            if r.outcome == "failed" and r.figure in unmade and r not in review.results
        ]
    if not review.failures:
        verify(held.folder, held.manifest, allow_strays=True)  # It may have lain there for days.
    return held, review


def _commit(run: Run, dataset: Dataset, review: Review) -> None:
    record, workspace = run.record, run.workspace
    by = f"{record.dag_id} {record.dag_run_id}" if record.dag_id else this_user()
    # A DAG's own task sends the Asset event. For any other run, Airflow is told afterwards.
    needs_note = not record.dag_id and workspace.has_airflow
    announce = (
        partial(note_change, workspace, record.pipeline, record.partition) if needs_note else lambda _: None
    )
    run.versions.make_current(dataset, "published", by, review=review, before_commit=announce)
    owe_readers(workspace, record.pipeline, record.partition)


def _end_published(run: Run, dataset: Dataset) -> None:
    manifest = dataset.manifest
    run.record.version = manifest.version
    run.record.stages = read_progress(run.workspace, run.record)
    run.record.warnings = warnings_of(run.feed, manifest, run.versions.ledger())
    run.end("published", f"published {manifest.rows_out:,} of {counted(manifest.rows_in, manifest.unit)}.")


def _ways_on(run: Run, review: Review, *, has_current: bool) -> str:
    day = shlex.join([run.record.pipeline, run.record.partition])
    kept = (
        "The version before it stays current." if has_current else "Nothing is published for this partition."
    )
    lines = [f"{run.record.pipeline} {run.record.partition} is held: {' '.join(review.failures)}", kept]
    lines += [f"To see what differs: tailrace diff {day}"] if has_current else []
    lines += [f"If it is right after all: tailrace approve {day}"]
    return "\n  ".join([*lines, "Otherwise mend its files, its options or the check, and run it again."])


def check_published(run: Run, obstacle: str | None = None) -> None:
    """Bring the current version's checks up to date, and log its warnings. The version stays current.

    Raises CheckFailed if the pipeline's own comparison with the day before fails.
    """
    feed, partition = run.feed, run.record.partition
    dataset = require_current(run.workspace.published, feed.name, partition)
    version, earlier = dataset.manifest.version, days_for_later_checks(run)
    stored = run.versions.ledger().reviews.get(version) or Review()
    review = stored.model_copy()
    if feed.checks or stored.checks or feed.pipeline.check:
        options = _options_today(run, dataset.manifest)
        was_incomplete = any(result.outcome == "not checked" for result in stored.results)
        if run.record.state == "unchanged" and (was_incomplete or stored.checks != list(feed.checks)):
            review = review_version(dataset, None, options, earlier, obstacle)
            review.results += [result for result in stored.results if result.figure == HAS_ROWS]
        if feed.pipeline.check:
            last = review.comparison or stored.comparison
            review.comparison = compare_with_earlier(dataset, options, earlier, obstacle, last)
            log.info("%s: %s", review.comparison.name, review.comparison.verdict.message)
    if review != stored:
        run.versions.edit_ledger(partial(_set_review, version, review))
    for warning in warnings_of(feed, dataset.manifest, run.versions.ledger()):
        log.warning("%s", warning)
    if review.comparison and not review.comparison.verdict.passed:
        name, finding = review.comparison.name, review.comparison.verdict.message
        raise CheckFailed(f"{feed.name} {partition} is published, but its {name} check failed: {finding}")


def _set_review(version: str, review: Review, ledger: Ledger) -> None:
    ledger.reviews[version] = review


def _options_today(run: Run, manifest: Manifest) -> Options:
    """Not the manifest's: a new limit such as max_drift applies although the dataset is not made again."""
    if run.record.process and run.record.state == "published" and not run.record.rechecks:
        return run.stages.options  # They are only moments old, and listing many files again takes long.
    request = run.request
    listing = (
        Listing(request.input)
        if request.input
        else FeedSource(run.workspace, run.feed).listing(request.partition)
    )
    return partition_options(run.workspace, run.feed, listing, request, manifest)[0]
