"""What every task of a run shares, and how the first one turns a DAG run into a request."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from tailrace.airflow.assets import asset_of, dataset_asset
from tailrace.airflow.choice import read_request
from tailrace.airflow.earlier_days import EarlierDaysTrigger
from tailrace.airflow.failures import failing_at_once
from tailrace.airflow.landing import LandingTrigger
from tailrace.airflow.links import DatasetLink, ReportLink
from tailrace.airflow.records import RunKey
from tailrace.airflow.reporting import Lineage, report_run
from tailrace.airflow.workspace import open_workspace
from tailrace.plan.decide import Cause
from tailrace.runner.advance import Done, Shards, Wait, drive
from tailrace.runner.dispatch import describe_version
from tailrace.runner.run import Run
from tailrace.sdk.errors import TailraceError
from tailrace.store.pending_runs import mark_run
from tailrace.store.run_records import keep_attempt

LINKS = (ReportLink(), DatasetLink())

#: Deferring costs a task several seconds, so a shorter wait is done in place.
_SHORT_WAIT_SECONDS = 10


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

    def drive(self, run: Run, through: str | None = None) -> Shards | Wait | Done:
        # The Asset is an outlet so that Airflow knows and draws it. Its events come from the dispatcher.
        self.outlets = [outlet for outlet in self.outlets if outlet != asset_of(self.pipeline)]
        was_over = run.record.is_over
        try:
            step = drive(run, through, _SHORT_WAIT_SECONDS)
        finally:
            with suppress(TailraceError, OSError):  # A report of the run is not worth failing it for.
                self._lineage = self._lineage or (None if was_over else report_run(run))
        if run.record.state == "skipped":
            self.end_as_skipped(run)
        return step

    def end_as_skipped(self, run: Run) -> None:
        raise AirflowSkipException(run.record.message)

    def defer_for(self, run: Run, wait: Wait, resume: str) -> None:
        record = run.record
        if wait.earlier:
            trigger = EarlierDaysTrigger(self.pipeline, record.partition, wait.earlier, wait.until)
            self.defer(trigger=trigger, method_name=resume)
        own_files = None if run.request.input else [self.pipeline, record.partition]
        self.defer(
            trigger=LandingTrigger(record.id, record.source or "", wait.until, own_files), method_name=resume
        )

    def finish(self, run: Run, resume: str) -> dict[str, Any] | None:
        """Do all that is left of the run, deferring to the method `resume`, and return its result."""
        if isinstance(step := self.drive(run), Wait):
            self.defer_for(run, step, resume)
        return self.result(run)

    def result(self, run: Run) -> dict[str, Any] | None:
        record = run.record
        self.published_partition, self.published_version = record.partition, record.version
        action = "published" if record.state == "published" else None
        return describe_version(run.workspace, self.pipeline, record.partition, record.version or "", action)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """The OpenLineage provider calls this, if it is installed, when the task has succeeded or failed."""
        return self._lineage.for_provider() if self._lineage else None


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
        self._is_typed = False
        self.outlets = [*self.outlets, dataset_asset(self.pipeline)]

    def proceed(self, run: Run, context: Context) -> Any:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        with failing_at_once():
            workspace = open_workspace()
            earlier = self.key.find(workspace, context)
            run = self.key.begin(workspace, context, earlier.record.partition if earlier else "")
            if not mark_run(workspace, run.record, "begun"):
                raise AirflowSkipException("its backfill was cancelled.")
            if earlier:
                # Written at once, so that a refusal below is not hidden by the record of a cleared run.
                keep_attempt(workspace, earlier.record)
                run.record.work = earlier.record.work
                run.set_state("running")
            request, self._is_typed = read_request(self, workspace, context, run.record.partition)
            if request.partition != run.record.partition:
                run = self.key.begin(workspace, context, request.partition)
            run.request = request
            return self.proceed(run, context)

    def start(self, context: Context, **_: Any) -> Any:
        """Where a deferred task goes on."""
        with failing_at_once():
            run = self.find_run(context)
            return self.proceed(run, context) if run.record.request else self.execute(context)

    def end_as_skipped(self, run: Run) -> None:
        """It stays recorded as skipped, so that a mistyped name does not show as a failed partition."""
        if not self._is_typed:
            super().end_as_skipped(run)
        if run.record.cause != Cause.NO_DATA.name:
            raise TailraceError(f"{run.versions}: {run.record.message}")
        error = run.survey().source.no_data(run.record.partition)
        run.set_state("skipped", str(error))
        raise error
