"""What a `per_file` pipeline counts: the rows of each input, and the figures of all inputs as one."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tailrace.sdk.compressed import open_decompressed, without_compression
from tailrace.sdk.contract import Json
from tailrace.sdk.default_doubts import lost_rows
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import FileInfo
from tailrace.sdk.summary import Summary

FILTERED = "filtered"

_TABLE = re.compile(r"(.+)\.(parquet|csv|tsv|jsonl|ndjson)")
_AVERAGED = re.compile(r"(^|_)(share|percent|pct|ratio|rate|fraction|mean|average|avg|median|per)(_|$)", re.I)


def rows_written(results: Iterable[FileInfo]) -> int | None:
    """The rows of the tables among the results, or None if there is no table."""
    rows: dict[str, int] = {}
    for result in results:
        if table := _TABLE.fullmatch(without_compression(result.name.lower())):
            with suppress(InputError, ValueError, csv.Error):  # It is only named like a table.
                # `a.csv` beside `a.parquet` most likely holds the same rows.
                rows[table[1]] = max(rows.get(table[1], 0), _count_rows(result, table[2]))
    return sum(rows.values()) if rows else None


def _count_rows(table: FileInfo, form: str) -> int:
    if form == "parquet":
        import pyarrow.parquet as pq

        return pq.read_metadata(table.path).num_rows
    with open_decompressed(table.path) as stream:
        if form not in ("csv", "tsv"):
            return sum(not line.isspace() for line in stream)
        csv.field_size_limit(2**31 - 1)
        rows = csv.reader(io.TextIOWrapper(stream, "latin-1", newline=""), delimiter=",\t"[form == "tsv"])
        return max(0, sum(map(bool, rows)) - 1)


def summarise(outcomes: Sequence[Json], sizes: Sequence[int]) -> Summary:
    """Each outcome has an input's `figures`, the rows that it `set_aside`, and the `rows` of its tables."""
    by_file = [outcome["figures"] for outcome in outcomes]
    figures = _combined(by_file, sizes)
    has_counts = any(outcome["rows"] is not None or outcome["set_aside"] for outcome in outcomes)
    if not has_counts and not figures.keys() & {"rows_in", "rows_out"}:
        return Summary("files", len(outcomes), len(outcomes), figures=figures)

    lost: Counter[str] = Counter()
    rows_in = rows_out = 0
    has_rows_out = "rows_out" in figures or any(outcome["rows"] is not None for outcome in outcomes)
    for outcome, own in zip(outcomes, by_file, strict=True):
        lost.update(outcome["set_aside"])
        aside = sum(outcome["set_aside"].values())
        kept = (outcome["rows"] or 0) if has_rows_out else max(0, own.get("rows_in", 0) - aside)
        kept = own.get("rows_out", kept)
        rows_in, rows_out = rows_in + own.get("rows_in", kept + aside), rows_out + kept

    filtered = rows_in - rows_out - lost.total()
    if filtered >= 0:
        set_aside = dict(lost + Counter({FILTERED: filtered}))
        return Summary("rows", rows_in, rows_out, set_aside, figures, on_purpose=[FILTERED])
    # The function writes more rows than it reads. Losses are still judged by the rows that it read.
    as_read = Summary("rows", rows_in, rows_in - lost.total(), dict(lost), figures, on_purpose=[FILTERED])
    doubts = list(lost_rows(as_read))
    return replace(as_read, rows_in=rows_in - filtered, rows_out=rows_out, doubts=doubts, on_purpose=[*lost])


def _combined(by_file: Sequence[Mapping[str, float]], sizes: Sequence[int]) -> dict[str, int | float]:
    weights = [own["rows_in"] for own in by_file] if all("rows_in" in own for own in by_file) else sizes
    combined = {}
    for name in dict.fromkeys(name for own in by_file for name in own):
        pairs = [(own[name], weight) for own, weight in zip(by_file, weights, strict=True) if name in own]
        values = [value for value, _ in pairs]
        if name.startswith(("min_", "max_")):
            combined[name] = min(values) if name.startswith("min_") else max(values)
        elif _AVERAGED.search(name):
            total = sum(weight for _, weight in pairs)
            is_constant = len(set(values)) == 1 or not total
            combined[name] = values[0] if is_constant else math.fsum(v * w for v, w in pairs) / total
        else:
            combined[name] = sum(values) if all(type(value) is int for value in values) else math.fsum(values)
    return combined
