"""The end of a run: make its work a version, check that, and commit it as current or as held."""

from __future__ import annotations

import logging
import shlex
from dataclasses import replace
from typing import NoReturn

from tailrace.config.workspace import this_user
from tailrace.plan.checks import Checker, warnings_of
from tailrace.plan.decide import Cause
from tailrace.plan.observe import rollback_against
from tailrace.plan.recipes import InputScan
from tailrace.plan.size_doubts import FEWER_ROWS, SMALL_INPUT, fewer_rows, small_input
from tailrace.runner.run import Run
from tailrace.runner.work import WorkLost
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.options import Options
from tailrace.sdk.report.page import REPORT, timeline, write_report
from tailrace.sdk.summary import Table, counted, listed
from tailrace.store.ledger import Change, Ledger, Review, Version
from tailrace.store.manifest import Dataset, Manifest, missing_outputs, verify
from tailrace.store.run_records import heartbeat, read_progress
from tailrace.store.versions import run_of

log = logging.getLogger(__name__)


class Held(TailraceError):
    """A version failed a check or raised a doubt. It is stored complete, and is not the current one."""


class Overtaken(TailraceError):
    """Something was decided while the run worked, and the run must not undo it."""


def make_checker(run: Run, options: Options | None = None) -> Checker:
    survey = run.survey()
    if options is None and run.record.action == "build" and not run.record.is_over:
        options = run.stages.options
    if options is None:
        options = _scan_today(run).options
    return Checker(run.feed, survey.stored, run.record.partition, options)


def _scan_today(run: Run) -> InputScan:
    """Its options are not the manifest's: `accept` and `max_drift` apply although nothing is made again."""
    survey = run.survey()
    found = survey.find_input(run.request)
    version = survey.stored.ledger(run.record.partition).versions.get(run.record.version or "")
    return InputScan(run.workspace, run.feed, found.listing, found.request, version)


def publish(run: Run, checker: Checker, missing_baseline: str | None) -> None:
    """End a run whose stages are done. `missing_baseline` is as for `Checker.review`."""
    record = run.record
    try:
        if (name := _committed_before(run)) is None:
            with heartbeat(run.workspace, record, "publish", 0, run.meter):
                name = (_recheck if record.action == "recheck" else _store_and_commit)(
                    run, checker, missing_baseline
                )
        ledger = run.versions.ledger()
        if name not in ledger.named("current", "held", "replaced", "rolled back"):
            raise Overtaken(f"{run.versions}: its new version was dropped or removed before the run ended.")
    except Overtaken as error:
        # A person must not take someone else's result for the one that was asked for.
        if not run.request.is_automatic:
            raise
        record.version = run.versions.ledger().current
        run.end("unchanged" if record.version else "skipped", str(error))
        return
    _end(run, name, ledger)


def _end(run: Run, name: str, ledger: Ledger) -> None:
    record, version, dataset = run.record, ledger.versions[name], run.versions.open_readable(name)
    record.version, record.stages = name, read_progress(run.workspace, record)
    warnings = warnings_of(version, dataset.manifest if dataset else None)
    record.warnings = [w for w in warnings if version.state != "held" or w not in version.review.failures]
    for warning in record.warnings:
        log.warning("%s", warning)
    if version.state == "held":
        end_as_held(run, name, ledger)
    last = next((change for change in reversed(ledger.changes) if change.version == name), None)
    if (
        last
        and last.by == _author(run)
        and last.seconds >= record.decided_at
        and (record.action == "recheck" or run_of(name) == record.id)
    ):
        rows_in, rows_out = version.figures["rows_in"], version.figures["rows_out"]
        run.end("published", f"published {rows_out:,} of {counted(rows_in, version.unit)}.")
    elif record.action == "recheck":
        run.end("unchanged", "its checks were made again; nothing recomputed.")
    else:
        run.end("unchanged", "another run has just published the same inputs and options.")


def _author(run: Run) -> str:
    return this_user() if run.record.process else f"{run.record.dag_id} {run.record.dag_run_id}"


def _committed_before(run: Run) -> str | None:
    """The version of an earlier try that was stopped between its commit and its end."""
    for name, version in run.versions.ledger().versions.items():
        is_own = run_of(name) == run.record.id and version.decided_at == run.record.decided_at
        if is_own and version.state not in ("unfinished", "removing"):
            return name
    return None


def _store_and_commit(run: Run, checker: Checker, missing_baseline: str | None) -> str:
    """Returns the version that stands for the run: its own, or the same from another run."""
    stages, record = run.stages, run.record
    stages.repair()
    summary, manifest = stages.sum_up()
    manifest.outputs = stages.outputs()
    output, ledger = stages.work.output, run.versions.ledger()
    version = Version(state="unfinished", **Version.facts_of(manifest))
    doubts = [*manifest.doubts, *_missing_sources(manifest), *_size_doubts(run, checker, version, ledger)]
    review = checker.review(Dataset(output, manifest), version, doubts, missing_baseline, compare=False)
    summary = replace(summary, warnings=[*review.warnings, *manifest.warnings])
    more = [*_checks_table(review), *timeline([stage.model_dump() for stage in manifest.stages])]
    manifest.warnings += write_report(output / REPORT, run.feed.pipeline, summary, manifest.partition, more)
    manifest.outputs = stages.outputs()
    dataset = run.versions.store(output, manifest, record.decided_at)
    run.check_inputs()
    change = Change(action="published", version=manifest.version, by=_author(run))

    def commit(ledger: Ledger) -> str:
        if same := _check_not_overtaken(run, ledger, manifest):
            return same
        new, current = ledger.versions[manifest.version], ledger.versions.get(ledger.current or "")
        new.review = review
        if (shrunk := fewer_rows(run.feed, checker.limits, new, current)) and not set(shrunk) <= set(doubts):
            new.review = checker.review(dataset, new, [*doubts, *shrunk], missing_baseline, compare=False)
        # What was current is current again once it is repaired, whatever a check has said of it since.
        is_repair = (
            record.cause == Cause.DAMAGED.name
            and current
            and current.figures.get("rows_out") == new.figures["rows_out"]
        )
        if is_repair and current:
            new.approved_by = current.approved_by
        if new.review.failures and not is_repair:
            ledger.hold(manifest.version)
        else:
            ledger.make_current(change)
        return manifest.version

    return run.versions.change(commit, change)


def _check_not_overtaken(run: Run, ledger: Ledger, manifest: Manifest) -> str | None:
    """Raise if the ledger has moved on in a way that this run must not undo. Returns an equal version."""
    record, request = run.record, run.request
    own = ledger.versions.get(manifest.version)
    if (
        own is None
        or own.state != "unfinished"
        or (ledger.removal and ledger.removal.seconds >= record.decided_at)
    ):
        raise Overtaken(f"{run.versions} was erased or repaired during the run, so nothing was published.")
    if (pin := ledger.pin) and pin.at != record.overrides and pin.covers_inputs_of(manifest):
        raise Overtaken(
            f"{pin.by} rolled back the version of these inputs during the run, so nothing was published."
        )
    is_wanted_anyway = request.force or record.cause == Cause.DAMAGED.name
    if (rejection := ledger.rejection) and manifest.fingerprint in rejection.refused and not is_wanted_anyway:
        raise Overtaken(f"{rejection.by} rejected the version of these inputs, so nothing was published.")
    newer = Overtaken(
        f"{run.versions} got a newer version during the run, or its held one was rejected,"
        " so nothing was published. Run it again."
    )
    # The versions that have changed their state since the run looked.
    moved = {name: one for name, one in ledger.versions.items() if one.since >= record.decided_at}
    for name in ledger.named("current", "held"):
        if (other := moved.get(name)) is None:
            continue
        if (other.fingerprint, other.manual_input) == (own.fingerprint, own.manual_input):
            dataset = None if request.force else run.versions.open_readable(name)
            if dataset and not missing_outputs(dataset.folder, dataset.manifest):
                return name
            continue
        has_choices = (other.manual_input, other.manual_options) != (own.manual_input, own.manual_options)
        if (
            other.is_uncertain
            or other.decided_at > record.decided_at
            or (has_choices and request.is_automatic)
        ):
            raise newer
    # A run that sets no options has taken over those of the latest version, which may be another one now.
    has_moved = any(one.state in ("current", "held", "dropped") for one in moved.values())
    latest_options = ledger.latest.manual_options if ledger.latest else {}
    if has_moved and not (request.options or request.reset_options) and own.manual_options != latest_options:
        raise newer
    return None


def _missing_sources(manifest: Manifest) -> list[Doubt]:
    missing = manifest.missing_sources
    message = (
        f"{counted(len(missing), 'partitions')} of its sources would be left out,"
        " being failed, held or absent:"
    )
    return [Doubt("missing-sources", f"{message} {listed(missing, 31)}. Publish them.")] if missing else []


def _size_doubts(run: Run, checker: Checker, version: Version, ledger: Ledger) -> list[Doubt]:
    if ledger.current:
        return fewer_rows(run.feed, checker.limits, version, ledger.versions[ledger.current])
    return small_input(run.survey(), checker.limits, run.record.partition, version)


def _checks_table(review: Review) -> list[Table]:
    rows = [(result.figure, result.outcome, result.message) for result in review.results]
    return [Table("Checks", ["Figure", "Outcome", "Finding"], rows)] if rows else []


def _recheck(run: Run, checker: Checker, missing_baseline: str | None) -> str:
    """Check a stored version again. A held one that passes is published, and a current one stays so."""
    name, seen = run.record.version or "", run.versions.ledger()
    version, dataset = seen.versions.get(name), run.versions.open_readable(name)
    if version is None or dataset is None:
        raise WorkLost(run.versions.folder(name))
    doubts = version.review.doubts
    if version.state == "held":
        lasting = [doubt for doubt in doubts if doubt.kind not in (FEWER_ROWS, SMALL_INPUT)]
        doubts = [*lasting, *_size_doubts(run, checker, version, seen)]
    review = checker.review(dataset, version, doubts, missing_baseline, compare=False)
    if version.state == "held" and not review.failures:
        verify(dataset.folder, dataset.manifest, allow_strays=True)  # It may have lain there for days.
    change = Change(action="published", version=name, by=_author(run))
    manual_options = _scan_today(run).choices_for(version)

    def commit(ledger: Ledger) -> str:
        is_as_seen = (ledger.current, ledger.held) == (seen.current, seen.held)
        if not is_as_seen or name not in (ledger.current, ledger.held):
            raise Overtaken(f"{run.versions} changed while it was checked. Run it again.")
        ledger.versions[name].review, ledger.versions[name].manual_options = review, manual_options
        if name == ledger.current and run.record.cause == Cause.HELD_WITHDRAWN.name:
            if ledger.held and ledger.versions[ledger.held].since < run.record.decided_at:
                ledger.move(ledger.held, "dropped")
        elif name == ledger.held and not review.failures:
            rollback = rollback_against(ledger, dataset.manifest)
            if rollback and rollback.stands_against(run.request):
                raise Overtaken(
                    f"{rollback.by} rolled back the version of these inputs, so {run.versions} stays held."
                    " Approve it or reject it."
                )
            ledger.make_current(change)
        return name

    return run.versions.change(commit, change if version.state == "held" else None)


def complete_review(run: Run, checker: Checker) -> None:
    """Add the pipeline's own comparison to the review of the run's version, which stays current."""
    name = run.record.version or ""
    version, dataset = run.versions.ledger().versions.get(name), run.versions.open_readable(name)
    if version is None or dataset is None:
        return
    review = checker.review(dataset, version, version.review.doubts, None, compare=True)

    def store(ledger: Ledger) -> None:
        if ledger.current == name:
            ledger.versions[name].review = review

    run.versions.change(store)


def end_as_held(run: Run, name: str, ledger: Ledger) -> NoReturn:
    record, review = run.record, ledger.versions[name].review
    record.version = name
    run.end("held", " ".join(review.failures))
    partition = shlex.join([record.pipeline, record.partition])
    lines = [f"{record.pipeline} {record.partition} is held: {record.message}"]
    if ledger.current:
        lines += ["The version before it stays current.", f"To see what differs: tailrace diff {partition}"]
    else:
        lines += ["Nothing is published for this partition."]
    lines += [f"If it is right after all: tailrace approve {partition}"]
    failed = {result.figure for result in review.results if result.outcome == "failed"}
    if kinds := sorted(failed & {doubt.kind for doubt in review.doubts}):
        lines += [f"If that is usual for this feed, add to its options: accept: [{', '.join(kinds)}]"]
    lines += [
        "Otherwise fix its files, its options or the check, and run it again. Or"
        " drop it with tailrace reject."
    ]
    raise Held("\n  ".join(lines))
