"""The traces pipeline: `read` takes whole files, `build` ranges of trace ids, and `store` whole stores."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from tailrace.sdk import InputError, Job, Pipeline, Stage
from tailrace.sdk.contract import Json, Results, label, lazy, share_out
from tailrace.traces.layout import BUCKETS, SET_ASIDE, Destination, assign_splits, recognises
from tailrace.traces.options import TraceOptions
from tailrace.traces.report import report

EXPECTS = "spans as CSV, parquet, or Jaeger, Zipkin or OTLP JSON"

_read_table = lazy("tailrace.traces.datasets.tables:read_table")

_BYTES_PER_SHARD = 256 << 20
_SPANS_PER_SHARD = 5_000_000
_ADVICE = {
    "database_row": "Rows whose DBhash is not 0 are never stored.",
    "unknown_operation": "Check the id maps, or set unknown_operations to extend.",
    "mixed_labels": "Set mixed_labels to split or whole.",
    "cycle": "Check the parent ids.",
    "orphan": "Set orphans to keep or reattach.",
    "too_small": "Check that spans name their parents, or lower min_nodes.",
    "too_large": "Raise max_nodes.",
}


def _source(job: Job[TraceOptions]) -> str:
    paths = [str(job.inputs[index].path) for index in assign_splits(job.inputs) or range(len(job.inputs))]
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1:,} more"


def _plan_read(job: Job[TraceOptions], results: Results) -> list[Json]:
    splits = assign_splits(job.inputs)
    sizes = [job.inputs[index].size for index in splits]
    groups = share_out(list(splits.items()), sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"files": group} for group in groups]


def _plan_build(destination: Destination, job: Job[TraceOptions], results: Results) -> list[Json]:
    from tailrace.traces.stages.numbering import number_names

    spans = sum(result["spans"] for result in results["read"])
    if not spans:
        raise InputError(_source(job), f"there are no spans here: expected {EXPECTS}.")
    numbering = number_names(job, results["read"], destination).save(job)
    count = min(BUCKETS, job.shard_count(spans, _SPANS_PER_SHARD))
    bounds = (BUCKETS * shard // count for shard in range(count + 1))
    return [{"numbering": numbering, "buckets": buckets} for buckets in pairwise(bounds)]


def _plan_store(destination: Destination, job: Job[TraceOptions], results: Results) -> list[Json]:
    from tailrace.traces.spans import REASONS
    from tailrace.traces.stages.finishing import count_spans

    counts = count_spans(results)
    counts[SET_ASIDE] = sum(counts[reason] for reason in REASONS)
    if not any(counts[store] for store in destination.stores):
        reasons = ", ".join(f"{counts[reason]:,} {label(reason)}" for reason in REASONS if counts[reason])
        advice = _ADVICE[max(_ADVICE, key=lambda reason: counts[reason])]
        raise InputError(_source(job), f"no graph is left: every span was set aside ({reasons}). {advice}")
    names = dict(destination.stores) | ({SET_ASIDE: SET_ASIDE} if job.options.write_set_aside else {})
    tasks = [
        {"store": store, "name": name, "spans": counts[store]}
        | {"parts": [part for result in results["build"] for part in result["parts"].get(store, ())]}
        for store, name in names.items()
    ]
    sizes = [counts[store] for store in names]
    groups = share_out(tasks, sizes, job.shard_count(sum(sizes), _SPANS_PER_SHARD))
    return [{"numbering": results["build"][0]["numbering"], "tasks": group} for group in groups]


def pipeline_to(destination: Destination) -> Pipeline[TraceOptions]:
    return Pipeline(
        name="traces",
        description="Turn spans from Jaeger, Zipkin, OpenTelemetry or a table into a TraceVAE dataset.",
        version=1,
        options=TraceOptions,
        recognises=recognises,
        expects=EXPECTS,
        stages=[
            Stage("read", _plan_read, lazy("tailrace.traces.stages.reading:read_files")),
            Stage(
                "build",
                partial(_plan_build, destination),
                lazy("tailrace.traces.stages.building:build_graphs"),
            ),
            Stage(
                "store",
                partial(_plan_store, destination),
                lazy("tailrace.traces.stages.storing:write_stores"),
            ),
        ],
        finish=partial(lazy("tailrace.traces.stages.finishing:finish"), destination=destination),
        report=report,
        tables={name: partial(_read_table, name) for name in ("graphs", "operations", "edges")},
        commands="tailrace.traces.cli:app",
    )


PIPELINE = pipeline_to(Destination())
