"""Operators that run a whole pipeline in one task."""

from __future__ import annotations

from typing import Any

from airflow.sdk import Context

from tailrace.airflow.base import FirstTask, Waited
from tailrace.airflow.faults import reporting_faults
from tailrace.core.workspace.concluding import (
    check_published,
    days_for_checks,
    days_for_later_checks,
)
from tailrace.core.workspace.runner import Run

__all__ = ["GenomicsOperator", "PipelineOperator", "PodsOperator", "TracesOperator", "WordsOperator"]


class PipelineOperator(FirstTask):
    """Publish one partition of the feed `pipeline`, and return its name, path, version, row counts
    and figures.

    The task is deferred while the files are still arriving, and skipped if there are none. Bad input or a
    failed check fails it without retries. A retry reuses finished shards.

    :param partition: A date or a name (templated). Default: as the pipeline's own DAG chooses it.
    :param input: A path or URL to read in place of the landing folder (templated).
    :param options: The pipeline's options (templated). Relative paths start at the workspace.
    :param force: Recompute even if nothing changed.
    :param use_form: Let the DAG's `form_params` override these.
    """

    def proceed(self, run: Run, has_work: bool, context: Context) -> dict[str, Any]:
        if has_work:
            run.stages.run_all()
        return self.conclude(context, None)

    def conclude(self, context: Context, event: Waited | None) -> dict[str, Any]:
        with reporting_faults():
            run = self.find_run(context)
            if not run.record.is_over:
                self.publish(run, self.wait_for_earlier_days(run, days_for_checks(run), event, "conclude"))
            check_published(
                run, self.wait_for_earlier_days(run, days_for_later_checks(run), event, "conclude")
            )
            return self.announce(run, context)


class TracesOperator(PipelineOperator):
    """Spans to stores of trace graphs. The arguments are `PipelineOperator`'s."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(pipeline="traces", **kwargs)


class PodsOperator(PipelineOperator):
    """GPU cluster traces to Kubernetes YAML. The arguments are `PipelineOperator`'s."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(pipeline="pods", **kwargs)


class WordsOperator(PipelineOperator):
    """Text to a word profile. The arguments are `PipelineOperator`'s."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(pipeline="words", **kwargs)


class GenomicsOperator(PipelineOperator):
    """Reads to a sorted, marked and indexed BAM. The arguments are `PipelineOperator`'s."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(pipeline="genomics", **kwargs)
