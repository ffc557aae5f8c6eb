"""Tell the user which option set many spans aside, and which value would keep them."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate

from tailrace.sdk.contract import Results
from tailrace.traces.options import MAX_NODES, TraceOptions

#: A reason that takes this share of the spans gets a warning.
MUCH = 0.05
_KEPT_PERCENT = 99
_ADVICE = {
    "database_row": "Rows whose DBhash is not 0 are never stored.",
    "unknown_operation": "Check the id maps, or set unknown_operations to extend to keep them.",
    "mixed_labels": "Set mixed_labels to split or whole to keep them.",
    "cycle": "Check the parent ids.",
    "orphan": "Set orphans to keep or reattach to keep them.",
}
_WORDS = {
    "unknown_operation": "are of unknown operations",
    "mixed_labels": "are in traces with mixed labels",
    "cycle": "are on or below a cycle of parents",
    "orphan": "are at or below a span whose parent is missing",
    "too_small": "are in graphs with fewer nodes than min_nodes ({options.min_nodes})",
    "too_large": "are in graphs with more nodes than max_nodes ({options.max_nodes})",
}


def count_spans(results: Results) -> Counter[str]:
    counts: Counter[str] = Counter()
    for result in results["build"]:
        counts.update(result["counts"])
    return counts


def loss_warnings(options: TraceOptions, results: Results) -> list[str]:
    counts, total = count_spans(results), sum(result["spans"] for result in results["read"])
    return [
        f"{counts[reason]:,} of {total:,} spans ({100 * counts[reason] / total:.0f} %) "
        f"{words.format(options=options)}, and were set aside. {_advice(reason, results)}"
        for reason, words in _WORDS.items()
        if counts[reason] >= MUCH * total
    ]


def advice_for_worst(results: Results) -> str:
    counts = count_spans(results)
    advice = _advice(max([*_ADVICE, "too_small", "too_large"], key=lambda reason: counts[reason]), results)
    return f"{advice} {short_id_advice(counts)}".strip()


def short_id_advice(counts: Counter[str]) -> str:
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
