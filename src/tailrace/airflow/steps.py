"""The tasks of a pipeline's task group. They pass each other shard numbers, and all else through `work/`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from airflow.sdk import Context, SkipMixin, conf

from tailrace.airflow.base import LINKS, FirstTask, RunTask
from tailrace.airflow.faults import reporting_faults
from tailrace.airflow.workspace import open_workspace
from tailrace.core.compute.resources import parse_size
from tailrace.core.errors import TailraceError
from tailrace.core.workspace.checks import CheckFailed, run_check
from tailrace.core.workspace.landing import Request
from tailrace.core.workspace.runner import Run
from tailrace.scheduling.names import is_catching_up


def in_batches(shards: list[int]) -> list[list[int]]:
    """One shard a task, or several if there are more than Airflow maps."""
    count = min(len(shards), conf.getint("core", "max_map_length", fallback=1024))
    return [shards[first::count] for first in range(count)]


class Prepare(FirstTask, SkipMixin):
    """Plans the first stage, or skips the tasks that have nothing to do."""

    def proceed(self, run: Run, request: Request, context: Context) -> list[list[int]]:
        dag_run = context["dag_run"]
        is_backfill = dag_run.run_type == "backfill" or is_catching_up(dag_run.run_id)
        if run.pipeline.check:
            context["ti"].xcom_push("options", dict(request.options))
        if not run.record.is_over:
            if not (is_backfill and _is_small(run)):
                self.withhold_asset()
                return in_batches(run.plan(run.pipeline.stages[0].name))
            self.log.info("A small day of a backfill: every stage runs in this task.")
            run.run_stages()
        later = self.get_flat_relatives(upstream=False)
        own = [task for task in later if task.task_id.startswith(f"{self.group}.")]
        # Skipping the group's last tasks would also skip any that the DAG's author put after it.
        if is_backfill and len(own) == len(later):
            left = self._finish(run, request, context)
        else:
            self.withhold_asset()
            left = (Publish, Check)
        self.skip(context["ti"], [task for task in own if not isinstance(task, left)])
        return []

    def _finish(self, run: Run, request: Request, context: Context) -> tuple[type, ...]:
        """Publish and check. Returns the kinds of task that must still run."""
        if not run.record.is_over:
            run.publish()
        self.announce(run, context)
        # A failed check is left to its own task, since a task that fails announces no Asset.
        with suppress(CheckFailed):
            run_check(run.workspace, self.pipeline, request.partition, request.options)
            return ()
        return (Check,)


def _is_small(run: Run) -> bool:
    size, limit = sum(entry.size for entry in run.recipe.all_inputs()), run.workspace.settings.one_task_below
    return limit != "0" and size < parse_size(limit) and not run.recipe.options["shards"]


class LaterTask(RunTask):
    def step(self, run: Run, context: Context) -> Any:
        raise NotImplementedError

    def reopens(self, context: Context) -> bool:
        """Whether this task's running shows that a failed run was cleared, and goes on."""
        return True

    def execute(self, context: Context) -> Any:
        with reporting_faults():
            run = self.key.find(open_workspace(), context)
            if run is None or not run.record.partition:
                raise TailraceError("this run was never prepared. Clear the whole DAG run.")
            if not _has_dataset(run) and self.reopens(context):
                run.set_state("running")
            return self.step(run, context)


def _has_dataset(run: Run) -> bool:
    return run.record.state in ("published", "unchanged")


class Plan(LaterTask):
    def __init__(self, *, stage: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage = stage

    def step(self, run: Run, context: Context) -> list[list[int]]:
        return [] if _has_dataset(run) else in_batches(run.plan(self.stage))


class Shards(LaterTask):
    def __init__(self, *, stage: str, shards: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage, self.shards = stage, shards

    def reopens(self, context: Context) -> bool:
        return context["ti"].try_number > 1  # A first try may just be slower than a sibling that failed.

    def step(self, run: Run, context: Context) -> None:
        for shard in [] if _has_dataset(run) else self.shards:
            run.run_shard(self.stage, shard)


class Publish(LaterTask):
    operator_extra_links = LINKS

    def step(self, run: Run, context: Context) -> dict[str, Any]:
        if not _has_dataset(run):
            run.publish()
        return self.announce(run, context)


class Check(LaterTask):
    def step(self, run: Run, context: Context) -> None:
        options = context["ti"].xcom_pull(f"{self.group}.prepare", key="options")
        run_check(run.workspace, self.pipeline, run.record.partition, options or {})
