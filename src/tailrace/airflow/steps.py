"""The tasks of a feed's task group. They pass each other shard numbers, and all else through `work/`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from airflow.sdk import Context, SkipMixin, conf
from airflow.sdk.exceptions import AirflowSkipException

from tailrace.airflow.base import LINKS, FirstTask, RunTask, Waited
from tailrace.airflow.faults import reporting_faults
from tailrace.core.workspace.checks import CheckFailed
from tailrace.core.workspace.concluding import (
    check_published,
    days_for_checks,
    days_for_later_checks,
)
from tailrace.core.workspace.runner import Run
from tailrace.core.workspace.runs import keep_attempt, save_record
from tailrace.scheduling.names import is_catching_up
from tailrace.sdk.resources import parse_size


def in_batches(shards: list[int]) -> list[list[int]]:
    """One shard a task, or several if there are more than Airflow maps."""
    count = min(len(shards), conf.getint("core", "max_map_length", fallback=1024))
    return [shards[first::count] for first in range(count)]


class Prepare(FirstTask, SkipMixin):
    """Plans the first stage, or skips the tasks that have nothing to do."""

    def proceed(self, run: Run, has_work: bool, context: Context) -> list[list[int]]:
        dag_run = context["dag_run"]
        # These come in their hundreds, and a task costs more than a small day's work does.
        is_one_of_many = dag_run.run_type in ("backfill", "asset_triggered") or is_catching_up(dag_run.run_id)
        if has_work:
            if not (is_one_of_many and _is_small(run)):
                self.withhold_asset()
                return in_batches(run.stages.plan(run.stages.names[0]))
            self.log.info("A small day: every stage runs in this task.")
            run.stages.run_all()
        later = self.get_flat_relatives(upstream=False)
        own = [task for task in later if task.task_id.startswith(f"{self.group}.")]
        # Skipping the group's last tasks would also skip any that the DAG's author put after it.
        if is_one_of_many and len(own) == len(later) and not self._must_wait(run):
            left = self._finish(run, context)
        else:
            self.withhold_asset()
            left = (Publish, Check)
        self.skip(context["ti"], [task for task in own if not isinstance(task, left)])
        return []

    def _must_wait(self, run: Run) -> bool:
        return bool(
            self.wait_briefly(days_for_later_checks(run) if run.record.is_over else days_for_checks(run))
        )

    def _finish(self, run: Run, context: Context) -> tuple[type, ...]:
        """Publish and check. Returns the kinds of task that must still run."""
        if not run.record.is_over:
            self.publish(run)
        # A failed comparison is left to its own task, since a task that fails announces no Asset.
        left: tuple[type, ...] = (Check,)
        with suppress(CheckFailed):
            if not self._must_wait(run):
                check_published(run)
                left = ()
        self.announce(run, context)
        return left


def _is_small(run: Run) -> bool:
    recipe, limit = run.stages.recipe, run.workspace.settings.one_task_below
    size = sum(entry.size for entry in recipe.all_inputs())
    return limit != "0" and size < parse_size(limit) and not recipe.options["shards"]


class LaterTask(RunTask):
    def step(self, run: Run, context: Context, waited: Waited | None) -> Any:
        raise NotImplementedError

    def reopens(self, context: Context) -> bool:
        """Whether this task's running shows that a failed run was cleared, and goes on."""
        return True

    def execute(self, context: Context) -> Any:
        return self.resume(context, None)

    def resume(self, context: Context, event: Waited | None) -> Any:
        with reporting_faults():
            run = self.find_run(context)
            if not _has_dataset(run) and event is None:
                self._go_on(run, context)
            return self.step(run, context, event)

    def _go_on(self, run: Run, context: Context) -> None:
        """Someone may have mended the files and cleared only the failed tasks, whose shards are
        then of no use.
        """
        record = run.record
        is_repeat = context["ti"].try_number > 1 or (record.is_over and self.reopens(context))
        if is_repeat or not record.rechecks:
            record.starts_afresh |= run.work.recipe() is None or (is_repeat and run.is_out_of_date())
        if self.reopens(context):
            keep_attempt(run.workspace, record)
            run.set_state("running")
        elif record.starts_afresh and not record.is_over:
            save_record(run.workspace, record)
        if record.starts_afresh:
            self.log.info(
                "The work so far does not fit the files as they are now. The publish task starts afresh."
            )


def _has_dataset(run: Run) -> bool:
    return run.record.state in ("published", "unchanged")


def _has_shards(run: Run) -> bool:
    return not (_has_dataset(run) or run.record.starts_afresh or run.record.rechecks)


class Plan(LaterTask):
    def __init__(self, *, stage: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage = stage

    def step(self, run: Run, context: Context, waited: Waited | None) -> list[list[int]]:
        return in_batches(run.stages.plan(self.stage)) if _has_shards(run) else []


class Shards(LaterTask):
    def __init__(self, *, stage: str, shards: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage, self.shards = stage, shards

    def reopens(self, context: Context) -> bool:
        return context["ti"].try_number > 1  # A first try may just be slower than a sibling that failed.

    def step(self, run: Run, context: Context, waited: Waited | None) -> None:
        for shard in self.shards if _has_shards(run) else []:
            run.stages.run_shard(self.stage, shard)


class Publish(LaterTask):
    """Fails without retries, and sends no Asset event, if a check holds the new version back."""

    operator_extra_links = LINKS

    def step(self, run: Run, context: Context, waited: Waited | None) -> dict[str, Any]:
        if run.record.starts_afresh and not _has_dataset(run) and run.prepare(run.request):
            run.stages.run_all()
        if run.record.state == "skipped":
            raise AirflowSkipException(run.record.message)
        if not _has_dataset(run):
            self.publish(run, self.wait_for_earlier_days(run, days_for_checks(run), waited, "resume"))
        if not run.feed.pipeline.check:  # Otherwise the task after this one does it.
            check_published(
                run, self.wait_for_earlier_days(run, days_for_later_checks(run), waited, "resume")
            )
        return self.announce(run, context)


class Check(LaterTask):
    def step(self, run: Run, context: Context, waited: Waited | None) -> None:
        check_published(run, self.wait_for_earlier_days(run, days_for_later_checks(run), waited, "resume"))
