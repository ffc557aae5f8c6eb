"""The traces pipeline, and its roll-up, which merges the pipeline's own datasets."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from tailrace.sdk import Pipeline, Stage
from tailrace.sdk.contract import Check
from tailrace.sdk.lazy import lazy
from tailrace.sdk.storage.locations import Location
from tailrace.traces.layout import ALL_SPANS, EXPECTS, TABLES, Destination, recognises
from tailrace.traces.options import TraceOptions
from tailrace.traces.report import report

_STAGES, _MERGING = "tailrace.traces.stages", "tailrace.traces.datasets.merging"
_TABLE_FILES = {
    "spans": f"processed/*/{ALL_SPANS}",
    "graphs": f"{TABLES}/graphs-*.parquet",
    "operations": f"{TABLES}/operations.parquet",
    "edges": f"{TABLES}/edges.parquet",
}
_DOUBTS = {
    "orphans": "Over 5 % of the spans are at or below a span whose parent is missing.",
    "lost-anomalies": "A labelled anomaly is set aside, is cut, or matches no trace.",
    "new-calls": "A trace is stored without its call to an operation that the given id maps lack.",
    "untimed-spans": "Over 5 % of the spans have no start, or no possible duration.",
    "outside-period": "Over 5 % of the spans start more than five minutes outside the partition's period.",
    "partial-reply": "A search timed out, lost shards or lacks pages, or many replies are a server's errors.",
    "missing-days": "Days in the range of a merge are not published.",
    "stale-days": "Days in the range of a merge are stale, or their latest run did not publish.",
    "mixed-options": "The datasets of a merge or a roll-up were made with different options.",
}


def _table(name: str, dataset: Location) -> Any:
    """The glob of the table's files, which are read in place, or else its rows from an older dataset."""
    if (dataset / _TABLE_FILES["operations"]).is_file():
        return _TABLE_FILES[name]
    return lazy("tailrace.traces.datasets.tables:read_older_table")(name, dataset)


def pipeline_to(destination: Destination) -> Pipeline[TraceOptions]:
    def bound(target: str) -> Any:
        return partial(lazy(f"{_STAGES}.{target}"), destination=destination)

    return Pipeline(
        name="traces",
        description="Turn spans from Jaeger, Zipkin, OpenTelemetry or a table into a TraceVAE dataset.",
        version=2,
        options=TraceOptions,
        recognises=recognises,
        forget=lazy("tailrace.traces.ids.registry:forget"),
        is_side_file=lambda name: True,  # `recognises` rules out only what surely holds no spans.
        expects=EXPECTS,
        stages=[
            Stage("read", lazy(f"{_STAGES}.planning:plan_read"), lazy(f"{_STAGES}.reading:read_files")),
            Stage("build", bound("planning:plan_build"), lazy(f"{_STAGES}.building:build_graphs")),
            Stage("store", bound("planning:plan_store"), lazy(f"{_STAGES}.storing:write_stores"), weight=1.5),
        ],
        finish=bound("finishing:finish"),
        report=report,
        doubts=_DOUBTS,
        tables={name: partial(_table, name) for name in _TABLE_FILES},
        check=Check("drift", lazy("tailrace.traces.analysis.comparing:check_day")),
        commands="tailrace.traces.cli:app",
    )


def merging_to(destination: Destination, chosen: frozenset[str] = frozenset()) -> Pipeline[TraceOptions]:
    """The same stages over the spans of `Job.sources`, with their options except those that are `chosen`."""
    plan, run, finish = (lazy(f"{_MERGING}:{name}") for name in ("plan_stage", "run_shard", "finish_merge"))
    pipeline = pipeline_to(destination)
    return replace(
        pipeline,
        recognises=lambda name: PurePosixPath(name).match(_TABLE_FILES["spans"]),
        expects="datasets of traces",
        stages=[
            replace(stage, plan=partial(plan, stage.name, destination, chosen), run=partial(run, stage.name))
            for stage in pipeline.stages
        ],
        finish=partial(finish, destination, chosen),
    )


_PUBLISHED = Destination(has_tables=True, has_report=True)
PIPELINE = replace(pipeline_to(_PUBLISHED), rollup=merging_to(_PUBLISHED))
