"""The doubts about spans that the stores lack. Each names the option that would keep them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from tailrace.sdk.contract import Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.summary import counted, label
from tailrace.traces.graphs.damage import ANOMALIES_LOST_TO
from tailrace.traces.options import MAX_NODES, TraceOptions
from tailrace.traces.spans import MUCH, REASONS

_KEPT_PERCENT = 99
_ADVICE = {
    "database_row": "Rows whose DBhash is not 0 are never stored.",
    "unknown_operation": "Check the id maps, or set unknown_operations to extend to keep them.",
    "mixed_labels": "Set mixed_labels to split or whole to keep them.",
    "cycle": "Check the parent ids.",
    "orphan": "Set orphans to keep or reattach to keep them.",
    "failed_trace": "Set failed_traces to keep if such errors are normal here.",
}
_WORDS = {
    "unknown_operation": "are of unknown operations",
    "mixed_labels": "are in traces with mixed labels",
    "cycle": "are on or below a cycle of parents",
    "orphan": "are at or below a span whose parent is missing",
    "too_small": "are in graphs with fewer nodes than min_nodes ({options.min_nodes})",
    "too_large": "are in graphs with more nodes than max_nodes ({options.max_nodes})",
    "failed_trace": "are in traces with a failed span",
}
_LOST_ANOMALIES = {
    "unknown_operation": "lost spans of unknown operations: set unknown_operations to extend",
    "mixed_labels": "were cut, as their rows differ in label: set mixed_labels to whole",
    "cycle": "are on a cycle of parents: check the parent ids",
    "orphan": "lost spans whose parent is missing: set orphans to keep or reattach",
    "too_small": "are too small to store: lower min_nodes",
    "too_large": "are too large to store: raise max_nodes",
}


def count_spans(results: Results) -> Counter[str]:
    """What became of the spans. `read` is how many there were."""
    counts = Counter(read=sum(result["spans"] for result in results["read"]))
    for result in results["build"]:
        counts.update(result["counts"])
    return counts


def reasons_on_purpose(options: TraceOptions, counts: Counter[str]) -> list[str]:
    """An outage is no reason to hold a day, but errors that leave less than half to train on are."""
    reasons = {
        "database_row": True,
        "duplicate": True,
        "training_anomaly": True,
        "unknown_operation": options.unknown_operations == "drop",
        "mixed_labels": True,
        "orphan": True,
        "failed_trace": counts["failed_trace"] <= counts["read"] / 2,
    }
    return [reason for reason, is_on_purpose in reasons.items() if is_on_purpose]


def loss_doubts(options: TraceOptions, results: Results, unknown: dict[str, int]) -> Iterator[Doubt]:
    counts = count_spans(results)
    lost = [reason for reason in _WORDS if reason not in reasons_on_purpose(options, counts)]
    if (total := sum(counts[reason] for reason in lost)) > MUCH * counts["read"]:
        for reason in lost:
            if counts[reason] >= total / len(lost):
                yield Doubt("lost-rows", _describe_loss(reason, options, results))
    if counts["orphaned"] > MUCH * counts["read"] and options.orphans == "keep":
        advice = _short_id_advice(counts) or "Add the missing spans, or set orphans to reattach or drop."
        share = _share(counts["orphaned"], counts["read"])
        yield Doubt(
            "orphans",
            f"{share} are at or below a span whose parent is missing, and would pass for complete traces. "
            f"{advice}",
        )
    if counts["cut_traces"] and options.unknown_operations is None:
        yield Doubt(
            "new-calls",
            f"{counted(counts['cut_traces'], 'traces')} would be stored without the calls to operations "
            "that the "
            f"id maps lack, such as {shown(next(iter(unknown)))}, and so look normal. Set "
            "unknown_operations to extend, or to drop if that is meant.",
        )
    damaged = {words: counts[ANOMALIES_LOST_TO + reason] for reason, words in _LOST_ANOMALIES.items()}
    if listed := "; ".join(f"{count:,} {words}" for words, count in damaged.items() if count):
        yield Doubt("lost-anomalies", f"of {counted(counts['anomalies'], 'labelled anomalies')}, {listed}.")
    if counts["untimed"] > MUCH * counts["read"]:
        yield Doubt("untimed-spans", f"{_untimed(counts)} Fix the exporter, or the time units in column_map.")


def loss_warnings(options: TraceOptions, results: Results) -> Iterator[str]:
    """About what is too little for a doubt, or is as the options ask."""
    counts = count_spans(results)
    for reason in reasons_on_purpose(options, counts):
        if reason in _WORDS and counts[reason] > MUCH * counts["read"]:
            yield _describe_loss(reason, options, results)
    if counts["orphans"] and options.orphans == "keep" and counts["orphaned"] <= MUCH * counts["read"]:
        advice = _short_id_advice(counts) or "The orphans option can reattach or drop them."
        yield (
            f"{counts['orphans']:,} spans have lost their parent, and each starts a graph of its own. "
            f"{advice}"
        )
    elif counts["orphans"] and counts["short_ids"] and options.orphans != "keep":
        yield f"{counts['orphans']:,} spans have lost their parent. {_short_id_advice(counts)}"
    if 0 < counts["untimed"] <= MUCH * counts["read"]:
        yield _untimed(counts)
    if counts["failed_in_train"] and options.failed_traces == "drop":
        yield (
            f"{counted(counts['failed_in_train'], 'traces')} with a failed span went to train, since "
            "TraceVAE's "
            "table is taken as it is split."
        )


def no_graph_left(results: Results) -> str:
    counts = count_spans(results)
    reasons = ", ".join(f"{counts[reason]:,} {label(reason)}" for reason in REASONS if counts[reason])
    advice = _advice(max([*_ADVICE, "too_small", "too_large"], key=lambda reason: counts[reason]), results)
    return (
        f"no graph is left: every span was set aside ({reasons}). {advice} {_short_id_advice(counts)}".strip()
    )


def _share(count: int, total: int) -> str:
    return (
        f"{count:,} of {total:,} spans ({100 * count / total:.2g} %)"
        if count < 0.99 * total
        else f"{count:,} of {total:,} spans"
    )


def _untimed(counts: Counter[str]) -> str:
    return (
        f"{_share(counts['untimed'], counts['read'])} lack a start or a duration, end before they start "
        "or last over "
        "a year. These untimed spans are in no mean, and graphs give them their trace's start or 0."
    )


def _describe_loss(reason: str, options: TraceOptions, results: Results) -> str:
    counts, words = count_spans(results), _WORDS[reason].format(options=options)
    return f"{_share(counts[reason], counts['read'])} {words}, and were set aside. {_advice(reason, results)}"


def _short_id_advice(counts: Counter[str]) -> str:
    if not counts["short_ids"]:
        return ""
    return (
        f"{counts['short_ids']:,} spans have a trace id that is the low 64 bits of another: "
        "the option join_short_ids joins them."
    )


def _advice(reason: str, results: Results) -> str:
    if reason in _ADVICE:
        return _ADVICE[reason]
    spans_by_size: Counter[int] = Counter()
    for result in results["build"]:
        spans_by_size.update(dict(result["sizes"]))
    sizes = sorted(spans_by_size, reverse=reason == "too_small")
    kept = list(accumulate(spans_by_size[size] for size in sizes))
    enough = (
        size for size, spans in zip(sizes, kept, strict=True) if 100 * spans >= _KEPT_PERCENT * kept[-1]
    )
    size = next(enough, 1)
    if reason == "too_small":
        return f"Check that spans name their parents, or set min_nodes to {size} to keep {_KEPT_PERCENT} %."
    if size > MAX_NODES:
        return f"Keeping {_KEPT_PERCENT} % would take {size:,} nodes, and max_nodes is at most {MAX_NODES:,}."
    return f"Set max_nodes to {size} to keep {_KEPT_PERCENT} %."
