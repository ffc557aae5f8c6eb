"""Operators that run a whole pipeline in one task."""

from __future__ import annotations

from typing import Any

from airflow.sdk import Context

from tailrace.airflow.base import FirstTask
from tailrace.runner.run import Run

__all__ = ["GenomicsOperator", "PipelineOperator", "PodsOperator", "TracesOperator", "WordsOperator"]


class PipelineOperator(FirstTask):
    """Publish one partition of the feed `pipeline`, and return its path, version, row counts and figures.

    The task is deferred while the files are still arriving, and skipped if there are none. Bad input or a
    failed check fails it without retries. A retry reuses finished shards.

    :param partition: A date or a name (templated). Default: as the pipeline's own DAG chooses it.
    :param input: A path or URL to read in place of the landing folder (templated).
    :param options: The pipeline's options (templated). Relative paths start at the workspace.
    :param force: Recompute even if nothing changed.
    :param use_form: Let the DAG's `form_params` override these.
    """

    def proceed(self, run: Run, context: Context) -> dict[str, Any] | None:
        return self.finish(run, "start")

    conclude = FirstTask.start  # Airflow's database may name this for a task that is deferred.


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
