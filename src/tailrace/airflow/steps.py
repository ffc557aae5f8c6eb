"""The tasks of a feed's task group. They pass each other shard numbers, and all else through `work/`."""

from __future__ import annotations

from typing import Any

from airflow.sdk import Context, SkipMixin, conf

from tailrace.airflow.base import LINKS, FirstTask, RunTask
from tailrace.airflow.failures import failing_at_once
from tailrace.airflow.scheduling.names import is_catching_up, is_started_by_tailrace
from tailrace.config.settings import size_in_bytes
from tailrace.runner import advance
from tailrace.runner.run import Run
from tailrace.store.pending_runs import mark_run
from tailrace.store.run_records import keep_attempt, save_record


def in_batches(step: advance.Shards | advance.Wait | advance.Done) -> list[list[int]]:
    """One shard a task, or several if there are more than Airflow maps."""
    shards = step.numbers if isinstance(step, advance.Shards) else []
    count = min(len(shards), conf.getint("core", "max_map_length", fallback=1024))
    return [shards[first::count] for first in range(count)]


class Prepare(FirstTask, SkipMixin):
    """Plans the first stage, or skips the tasks that have nothing to do."""

    def proceed(self, run: Run, context: Context) -> list[list[int]]:
        step = self.drive(run, through=run.feed.pipeline.stages[0].name)
        if isinstance(step, advance.Wait):
            self.defer_for(run, step, "start")
        run_id = context["dag_run"].run_id
        # These come in their hundreds, and a task costs more than a small partition's work does.
        is_one_of_many = is_catching_up(run_id) or is_started_by_tailrace(run_id)
        if run.record.action == "build" and not (is_one_of_many and _is_small(run)):
            return in_batches(step)
        later = self.get_flat_relatives(upstream=False)
        own = [task for task in later if task.task_id.startswith(f"{self.group}.")]
        # Skipping the group's last task would also skip any that the DAG's author put after it.
        is_done = is_one_of_many and len(own) == len(later) and isinstance(self.drive(run), advance.Done)
        if is_done:
            self.result(run)
        self.skip(context["ti"], [task for task in own if is_done or not isinstance(task, Publish)])
        return []


def _is_small(run: Run) -> bool:
    recipe = run.stages.recipe
    size = sum(entry.size for entry in recipe.all_inputs())
    return size < size_in_bytes(run.workspace.settings.one_task_below) and not recipe.options["shards"]


class LaterTask(RunTask):
    def step(self, run: Run) -> Any:
        raise NotImplementedError

    def reopens(self, context: Context) -> bool:
        """Whether this task's running shows that a failed run was cleared, and goes on."""
        return True

    def execute(self, context: Context) -> Any:
        with failing_at_once():
            run = self.find_run(context)
            if run.record.state not in ("published", "unchanged"):
                self._go_on(run, context)
            return self.step(run)

    def resume(self, context: Context, **_: Any) -> Any:
        """Where a deferred task goes on."""
        with failing_at_once():
            return self.step(self.find_run(context))

    def _go_on(self, run: Run, context: Context) -> None:
        """Someone may have fixed the files and cleared only the failed tasks, whose shards are outdated."""
        record, reopens = run.record, self.reopens(context)
        is_repeat = context["ti"].try_number > 1 or (record.is_over and reopens)
        recipe = run.work.recipe()
        is_useless = record.action == "build" and (
            recipe is None
            or recipe.logic_version != run.feed.pipeline.logic_version  # Tailrace was upgraded meanwhile.
            or (is_repeat and run.is_out_of_date())
        )
        if reopens:
            keep_attempt(run.workspace, record)
        if is_useless or record.state == "held":
            self.log.info("The work so far does not fit the files as they are now, so the run starts afresh.")
            record.action = "decide"
        if reopens:
            record.wait_until = None
            run.set_state("running")
            mark_run(run.workspace, record, "begun")
        elif is_useless and not record.is_over:
            save_record(run.workspace, record)


class Plan(LaterTask):
    def __init__(self, *, stage: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage = stage

    def step(self, run: Run) -> list[list[int]]:
        return in_batches(self.drive(run, through=self.stage))


class Shards(LaterTask):
    def __init__(self, *, stage: str, shards: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage, self.shards = stage, shards

    def reopens(self, context: Context) -> bool:
        return context["ti"].try_number > 1  # A first try may just be slower than a sibling that failed.

    def step(self, run: Run) -> None:
        has_work = run.record.action == "build" and run.record.state not in ("published", "unchanged")
        for shard in self.shards if has_work else []:
            run.stages.run_shard(self.stage, shard)


class Publish(LaterTask):
    """Fails without retries if the new version is held."""

    operator_extra_links = LINKS

    def step(self, run: Run) -> dict[str, Any] | None:
        return self.finish(run, "resume")
