"""The traces pipeline. A shard of `read` takes files, of `build` a range of traces, and of `store` stores."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from tailrace.sdk import InputError, Job, Pipeline, Stage
from tailrace.sdk.contract import Check, Json, Results, share_out
from tailrace.sdk.lazy import lazy
from tailrace.sdk.summary import label
from tailrace.traces.layout import ALL_SPANS, BUCKETS, SET_ASIDE, Destination, assign_splits, recognises
from tailrace.traces.options import TraceOptions
from tailrace.traces.report import report

EXPECTS = "spans as CSV, parquet, or Jaeger, Zipkin or OpenTelemetry exports"

_read_table = lazy("tailrace.traces.datasets.tables:read_table")

_BYTES_PER_SHARD = 256 << 20
_SPANS_PER_SHARD = 5_000_000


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
    from tailrace.traces.stages.reading import reading_warnings

    spans = sum(result["spans"] for result in results["read"])
    if not spans:
        cause = f"there are no spans here: expected {EXPECTS}."
        raise InputError(_source(job), " ".join([cause, *reading_warnings(results["read"], strays=False)]))
    numbering = number_names(job, results["read"], destination).save(job)
    count = min(BUCKETS, job.shard_count(spans, _SPANS_PER_SHARD))
    bounds = (BUCKETS * shard // count for shard in range(count + 1))
    return [{"numbering": numbering, "buckets": buckets} for buckets in pairwise(bounds)]


def _plan_store(destination: Destination, job: Job[TraceOptions], results: Results) -> list[Json]:
    from tailrace.traces.spans import REASONS
    from tailrace.traces.stages.losses import advice_for_worst, count_spans

    counts = count_spans(results)
    counts[SET_ASIDE] = sum(counts[reason] for reason in REASONS)
    if not any(counts[store] for store in destination.stores):
        reasons = ", ".join(f"{counts[reason]:,} {label(reason)}" for reason in REASONS if counts[reason])
        advice = advice_for_worst(results)
        raise InputError(_source(job), f"no graph is left: every span was set aside ({reasons}). {advice}")
    names = dict(destination.stores) | ({SET_ASIDE: SET_ASIDE} if job.options.write_set_aside else {})

    def parts(output: str) -> list[str]:
        return [part for result in results["build"] for part in result["parts"].get(output, ())]

    tasks = [
        {"store": store, "name": name, "spans": counts[store]}
        | {"parts": parts(store), "span_parts": parts(f"{store}/{ALL_SPANS}")}
        for store, name in names.items()
    ]
    sizes = [counts[store] for store in names]
    groups = share_out(tasks, sizes, job.shard_count(sum(sizes), _SPANS_PER_SHARD))
    return [{"numbering": results["build"][0]["numbering"], "tasks": group} for group in groups]


def pipeline_to(destination: Destination) -> Pipeline[TraceOptions]:
    return Pipeline(
        name="traces",
        description="Turn spans from Jaeger, Zipkin, OpenTelemetry or a table into a TraceVAE dataset.",
        version=2,
        options=TraceOptions,
        recognises=recognises,
        is_side_file=lambda name: True,  # `recognises` rules out only what surely holds no spans.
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
        check=Check("drift", lazy("tailrace.traces.analysis.comparing:check_day")),
        commands="tailrace.traces.cli:app",
    )


PIPELINE = pipeline_to(Destination())
