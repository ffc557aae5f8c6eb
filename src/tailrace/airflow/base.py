"""What every task of a run shares, and how a run starts: choose the data, wait for it, prepare."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from tailrace.airflow.assets import dataset_asset
from tailrace.airflow.choice import default_partition
from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.forms import read_form
from tailrace.airflow.landing import LandingTrigger
from tailrace.airflow.links import DatasetLink, ReportLink
from tailrace.airflow.records import RunKey
from tailrace.airflow.workspace import open_workspace
from tailrace.core.contract.registry import get_pipeline
from tailrace.core.errors import InputError
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.landing import Listing, Request, check_keys, name_for_input
from tailrace.core.workspace.publishing import require_current
from tailrace.core.workspace.runner import Run

LINKS = (ReportLink(), DatasetLink())


class RunTask(BaseOperator):
    """One task of a run. `group` is the id of its task group, unless this task does the whole run."""

    ui_color = "#dbe8fb"

    def __init__(self, *, pipeline: str, group: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pipeline, self.group = pipeline, group
        self.published_partition: str | None = None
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

    def announce(self, run: Run, context: Context) -> dict[str, Any]:
        """The run's result. It also goes to the Asset, if something new was published."""
        dataset = require_current(run.workspace.published, self.pipeline, run.record.partition)
        self.published_partition = run.record.partition
        result: dict[str, Any] = {
            "pipeline": self.pipeline,
            "partition": run.record.partition,
            "path": str(dataset.folder),
            "version": dataset.manifest.version,
            "recomputed": run.record.state == "published",
            "rows_in": dataset.manifest.rows_in,
            "rows_out": dataset.manifest.rows_out,
            "figures": dataset.manifest.figures,
        }
        if result["recomputed"]:
            context["outlet_events"][dataset_asset(self.pipeline)].extra = result
        else:
            self.withhold_asset()
        return result

    def withhold_asset(self) -> None:
        """Airflow would announce the Asset whenever the task succeeds."""
        self.outlets = [outlet for outlet in self.outlets if outlet != dataset_asset(self.pipeline)]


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

    def proceed(self, run: Run, request: Request, context: Context) -> Any:
        """Go on with a prepared run. It is over already if the dataset is current."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        return self.start(context)

    def start(self, context: Context, event: None = None, wait_until: float | None = None) -> Any:
        with reporting_faults():
            workspace = open_workspace()
            earlier = self.key.find(workspace, context)
            chosen = earlier.record.partition if earlier else ""
            # Written first, so that a refusal below is not hidden by the record of a run that was cleared.
            run = self.key.begin(workspace, context, chosen)
            if earlier:
                run.record.work = earlier.record.work
                run.set_state("running")
            request = self._request(workspace, context, chosen)
            run = (
                self.key.begin(workspace, context, request.partition) if request.partition != chosen else run
            )
            self._wait_for_files(run, request, wait_until)
            run.prepare(request)
            if run.record.state == "skipped":
                raise AirflowSkipException(run.record.message)
            return self.proceed(run, request, context)

    def _request(self, workspace: Workspace, context: Context, chosen: str) -> Request:
        pipeline, dag_run = get_pipeline(self.pipeline), context["dag_run"]
        form = read_form(workspace, pipeline, context) if self.use_form else {}
        # Not the data interval's start: that is a day early for a manual run, even after a backfill reran it.
        day = workspace.day_at(dag_run.logical_date)
        is_dated = day is not None and dag_run.run_type in ("scheduled", "backfill")
        partition, source = form.pop("partition", None), form.pop("input", None)
        if is_dated and (partition or source):
            self.log.warning(
                "A scheduled or backfilled run takes its own day, not the form's partition or input."
            )
            partition = source = None
        partition, source = partition or self.partition, source or self.input
        location = workspace.resolve(source) if source else None
        if partition:
            why = "as named"
        elif location:
            partition, why = name_for_input(workspace, location), "named for the input"
        elif is_dated:
            partition, why = str(day), "the day that the run covers"
        elif chosen:
            partition, why = chosen, "as this run chose before"
        else:
            partition, why = default_partition(workspace, self.pipeline, day)
        force, reset = form.pop("force", False) or self.force, form.pop("reset_options", False)
        request = Request(str(partition), location, force, {**(self.options or {}), **form}, reset)
        check_keys(pipeline, request.options, f"the options of {self.task_id}")
        self.log.info("Partition %s: %s.", request.partition, why)
        return request

    def _wait_for_files(self, run: Run, request: Request, until: float | None) -> None:
        workspace, settings = run.workspace, run.workspace.settings
        listing = Listing(request.source(workspace, self.pipeline))
        reason = listing.unsettled(settings)
        if not reason or not (listing.files or listing.source.exists()):
            return
        source = workspace.portable(listing.source)
        run.record.source, run.record.listing = source, listing.token()
        run.record.wait_until = until = until or time.time() + settings.wait_minutes * 60
        run.set_state("waiting", f"waiting: {reason}.")
        if time.time() >= until:
            raise InputError(listing.source, f"{reason}, after {settings.wait_minutes:g} minutes of waiting.")
        trigger = LandingTrigger(run.record.id, source, until)
        self.defer(trigger=trigger, method_name="start", kwargs={"wait_until": until})
