"""What every task of a run shares, and how a run starts: choose the data, wait for it, prepare."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from tailrace.airflow.arrivals import arrived_partitions
from tailrace.airflow.assets import asset_of, dataset_asset
from tailrace.airflow.choice import default_partition
from tailrace.airflow.earlier_days import Delay, EarlierDaysTrigger, find_delay
from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.forms import read_form
from tailrace.airflow.landing import LandingTrigger
from tailrace.airflow.links import DatasetLink, ReportLink
from tailrace.airflow.records import RunKey
from tailrace.airflow.reporting import Lineage, report_run
from tailrace.airflow.workspace import open_workspace
from tailrace.core.workspace import concluding
from tailrace.core.workspace.announcements import describe_result
from tailrace.core.workspace.earlier_days import EarlierDays
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.publishing import require_current
from tailrace.core.workspace.recipes import Request, check_keys, name_for_input
from tailrace.core.workspace.runner import Run
from tailrace.core.workspace.runs import keep_attempt
from tailrace.core.workspace.sources import FeedSource, Listing
from tailrace.scheduling.names import dag_id_of, is_started_by_tailrace
from tailrace.sdk.errors import InputError, TailraceError

LINKS = (ReportLink(), DatasetLink())

#: What `EarlierDaysTrigger` hands to the task that it resumes.
Waited = dict[str, str | None]

#: Deferring costs a task several seconds, so a shorter wait is done in place.
_SHORT_WAIT_SECONDS = 6


class RunTask(BaseOperator):
    """One task of a run. `group` is the id of its task group, unless this task does the whole run."""

    ui_color = "#dbe8fb"

    def __init__(self, *, pipeline: str, group: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pipeline, self.group = pipeline, group
        self.published_partition: str | None = None
        self.published_version: str | None = None
        self._lineage: Lineage | None = None
        # A group gives its tasks these itself, since mapped ones are not built until they run.
        if group is None:
            self.on_failure_callback = [self.key.on_failure, *self.on_failure_callback]
            self.on_retry_callback = [self.key.on_retry, *self.on_retry_callback]

    @property
    def key(self) -> RunKey:
        return RunKey(self.pipeline, self.group or self.task_id)

    def on_kill(self) -> None:
        # On SIGTERM, Airflow only calls this. Unwinding stops child programs and removes scratch files.
        sys.exit(143)

    def find_run(self, context: Context) -> Run:
        run = self.key.find(open_workspace(), context)
        if run is None or not run.record.partition:
            raise TailraceError("this run was never prepared. Clear the whole DAG run.")
        return run

    def wait_briefly(self, earlier: EarlierDays) -> Delay | None:
        """Returns what is still in the way of the checks after a short wait, if anything."""
        deadline = time.monotonic() + _SHORT_WAIT_SECONDS
        while delay := find_delay(earlier.afresh()):
            if time.monotonic() > deadline:
                return delay
            time.sleep(0.3)
        return None

    def wait_for_earlier_days(
        self, run: Run, earlier: EarlierDays, waited: Waited | None, resume: str
    ) -> str | None:
        """Defer to the method `resume` while earlier days are on their way.

        Returns why they cannot be used.
        """
        if waited is not None:
            return waited["obstacle"]
        if delay := self.wait_briefly(earlier):
            until = time.time() + run.workspace.settings.wait_minutes * 60
            if not run.record.is_over:
                run.record.wait_until = until
                run.set_state("waiting", f"the checks need earlier days, and {delay.reason}.")
            trigger = EarlierDaysTrigger(self.pipeline, earlier.partition, earlier.count, until)
            self.defer(trigger=trigger, method_name=resume)
        return None

    def publish(self, run: Run, obstacle: str | None = None) -> None:
        try:
            concluding.publish(run, obstacle)
        finally:
            with suppress(TailraceError, OSError):  # A report of the run is not worth failing it for.
                self._lineage = report_run(run)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """The OpenLineage provider calls this, if it is installed, when the task has succeeded or failed."""
        return self._lineage.for_provider() if self._lineage else None

    def announce(self, run: Run, context: Context) -> dict[str, Any]:
        """The run's result. It also goes to the Asset, if a new version became current."""
        dataset = require_current(run.workspace.published, self.pipeline, run.record.partition)
        self.published_partition, self.published_version = run.record.partition, dataset.manifest.version
        is_new = run.record.state == "published"
        result = describe_result(run.workspace, run.feed, dataset, "published" if is_new else None)
        if is_new:
            context["outlet_events"][asset_of(self.pipeline)].extra = result
        else:
            self.withhold_asset()
        return result

    def withhold_asset(self) -> None:
        """Airflow would announce the Asset whenever the task succeeds."""
        self.outlets = [outlet for outlet in self.outlets if outlet != asset_of(self.pipeline)]


class FirstTask(RunTask):
    """Starts a run. A day with no data skips the task; bad input fails it without retries."""

    template_fields: Sequence[str] = ("partition", "input", "options")
    operator_extra_links = LINKS

    def __init__(
        self,
        *,
        partition: str | None = None,
        input: str | None = None,
        options: Mapping[str, Any] | None = None,
        force: bool = False,
        use_form: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.partition, self.input, self.options = partition, input, options
        self.force, self.use_form = force, use_form
        self.outlets = [*self.outlets, dataset_asset(self.pipeline)]

    def proceed(self, run: Run, has_work: bool, context: Context) -> Any:
        """Go on with a prepared run. `has_work` says whether its stages must run."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        return self.start(context)

    def start(self, context: Context, event: None = None, wait_until: float | None = None) -> Any:
        with reporting_faults():
            workspace = open_workspace()
            earlier = self.key.find(workspace, context)
            chosen = earlier.record.partition if earlier else ""
            run = self.key.begin(workspace, context, chosen)
            if earlier:
                # Written at once, so that a refusal below is not hidden by the record of a run that
                # was cleared.
                keep_attempt(workspace, earlier.record)
                run.record.work = earlier.record.work
                run.set_state("running")
            request, is_typed = self._request(workspace, context, chosen)
            if request.partition != chosen:
                run = self.key.begin(workspace, context, request.partition)
            request, listing = run.find_input(request)
            self._wait_for_files(run, listing, wait_until)
            has_work = run.prepare(request)
            if run.record.state == "skipped":
                self._end_without_data(run, is_typed)
            return self.proceed(run, has_work, context)

    def _end_without_data(self, run: Run, is_typed: bool) -> None:
        if not is_typed:
            raise AirflowSkipException(run.record.message)
        error = FeedSource(run.workspace, run.feed).no_data(run.record.partition)
        run.set_state(
            "skipped", str(error)
        )  # Not failed, or a slip of the pen would stay listed as a partition.
        raise error

    def _request(self, workspace: Workspace, context: Context, chosen: str) -> tuple[Request, bool]:
        """Also returns whether a person typed the partition's name into the form."""
        feed, dag_run = workspace.feed(self.pipeline), context["dag_run"]
        form = read_form(workspace, feed, context) if self.use_form else {}
        # Not the data interval's start: that is a day early for a manual run, even after a backfill reran it.
        day = workspace.day_at(dag_run.logical_date)
        is_dated = day is not None and dag_run.run_type in ("scheduled", "backfill")
        is_from_event = dag_run.run_type == "asset_triggered" and dag_run.dag_id == dag_id_of(feed.name)
        is_automatic = is_dated or is_from_event or is_started_by_tailrace(dag_run.run_id)
        typed, source = form.pop("partition", None), form.pop("input", None)
        if is_dated and (typed or source):
            self.log.warning(
                "A scheduled or backfilled run takes its own day, not the form's partition or input."
            )
            typed = source = None
        partition, source = typed or self.partition, source or self.input
        location = workspace.resolve(source) if source else None
        if partition:
            why = "as named"
        elif location:
            partition, why = name_for_input(workspace, location), "named for the input"
        elif is_dated:
            partition, why = str(day), "the day that the run covers"
        elif is_from_event and (arrived := arrived_partitions(context, feed.name, feed.after)):
            partition, why = arrived[0], "its input has arrived"
        elif chosen:
            partition, why = chosen, "as this run chose before"
        else:
            partition, why = default_partition(workspace, feed, day)
        request = Request(
            str(partition),
            location,
            force=form.pop("force", False) or self.force,
            reset_options=form.pop("reset_options", False),
            refetch=form.pop("refetch", False),
            options={**(self.options or {}), **form},
            is_automatic=is_automatic and location is None,
            origin=f"the configuration of DAG run {dag_run.run_id}"
            if form
            else f"the options of {self.task_id}",
        )
        check_keys(feed, request.options, request.origin)
        self.log.info("Partition %s: %s.", request.partition, why)
        return request, bool(typed) and not is_automatic

    def _wait_for_files(self, run: Run, listing: Listing, until: float | None) -> None:
        workspace, settings = run.workspace, run.workspace.settings
        reason = listing.unsettled(settings)
        if not reason or not (listing.files or listing.source.exists()):
            return
        source = workspace.portable(listing.source)
        run.record.source, run.record.listing = source, listing.token()
        run.record.wait_until = until = until or time.time() + settings.wait_minutes * 60
        run.set_state("waiting", f"{reason}.")
        if time.time() >= until:
            raise InputError(listing, f"{reason}, after {settings.wait_minutes:g} minutes of waiting.")
        pattern_of = [self.pipeline, run.record.partition] if listing.glob else None
        trigger = LandingTrigger(run.record.id, source, until, pattern_of)
        self.defer(trigger=trigger, method_name="start", kwargs={"wait_until": until})
