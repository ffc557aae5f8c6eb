"""The report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace.genomics.duplicates.metrics import picard_rows
from tailrace.genomics.identity.rows import Row
from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.report.charts import in_groups
from tailrace.sdk.summary import Section, label

_MAX_PAIRS = 300
_PAIRS = {"lanes": "Read groups", "samples": "Samples", "earlier": "Sample and earlier partition"}
_FIGURES = {
    "reads": "Reads",
    "q30_percent": "Q30 %",
    "trimmed_percent": "Trimmed %",
    "mapped_percent": "Mapped %",
    "duplicate_percent": "Duplicates %",
    "mean_depth": "Mean depth",
    "covered_percent": "Covered %",
    "target_depth": "Depth on target",
    "target_20x_percent": "Targets at 20x %",
}
_FATES = {"Mapped, unique": "#2f6fd0", "Duplicate": "#e8953a", "Unmapped": "#aab2c3"}
_LENGTH_UNITS = {"Mb": 1e6, "kb": 1e3, "bases": 1}


def report(summary: Summary) -> list[Section]:
    outputs = summary.chart_data["samples"]
    return [
        _samples(summary.details["samples"]),
        *_identity([Row(*row) for row in summary.chart_data.get("identity", ())]),
        *in_groups(outputs, _depth),
        *_fates(outputs),
        *in_groups(outputs, _inserts),
        *_steps(summary.chart_data["timeline"], summary.details["throughput"]),
        *_tables(summary),
    ]


def _number(field: str, title: str | None, **more: Any) -> Json:
    return {"field": field, "type": "quantitative", "title": title, **more}


def _name(field: str, **more: Any) -> Json:
    return {"field": field, "type": "nominal", "title": None, **more}


def _chart(values: list[Json], mark: Json, **encoding: Json) -> Json:
    """Every field of the values shows in the tooltip."""
    tooltip = [
        {"field": field, "type": "nominal" if isinstance(value, str) else "quantitative"}
        for field, value in (values[0] if values else {}).items()
        if field != "rank"
    ]
    return {"data": {"values": values}, "mark": mark, "encoding": {**encoding, "tooltip": tooltip}}


def _colour_by_sample(outputs: Sequence[Json]) -> Json:
    domain = [output["name"] for output in outputs]
    return _name("sample", scale={"domain": domain}, legend={"orient": "bottom", "columns": 4})


def _depth(outputs: Sequence[Json]) -> Iterator[Chart]:
    """Like the other charts, this yields nothing if there is nothing to show."""
    covered = {o["name"]: o["coverage"] for o in outputs if o["coverage"] and o["coverage"]["contigs"]}
    if not covered:
        return
    first = next(iter(covered.values()))
    genome = max(coverage["genome_bases"] for coverage in covered.values())
    unit, size = next(((u, size) for u, size in _LENGTH_UNITS.items() if genome >= 5 * size), ("bases", 1))
    values = [
        {"sample": name, "at": number * coverage["window_bases"] / size, "depth": depth}
        for name, coverage in covered.items()
        for number, depth in enumerate(coverage["depths"])
    ]
    scale = {"domain": [0, genome / size], "nice": False}
    x = _number("at", f"Along the genome ({unit})", scale=scale, axis={"grid": False})
    line = {"type": "line", "interpolate": "step-after", "strokeWidth": 1.3}
    # Only contigs that are wide enough for their names get a line and a label.
    wide = [
        {"at": c["start"] / size, "name": c["name"]} for c in first["contigs"] if c["length"] > genome / 70
    ]
    layers = [
        _chart(wide, {"type": "rule", "color": "#aab2c3"}, x=x),
        _chart(wide, {"type": "text", "align": "left", "dx": 3, "dy": -6, "y": 0}, x=x, text=_name("name")),
        _chart(values, line, x=x, y=_number("depth", "Mean depth"), color=_colour_by_sample(outputs)),
    ]
    note = f"In windows of {first['window_bases']:,} bases, without duplicates."
    yield Chart("Coverage", {"layer": layers}, note, wide=True)


def _fates(outputs: Sequence[Json]) -> Iterator[Chart]:
    values = []
    for output in outputs:
        reads, mapped, duplicates = (
            sum(output["flagstat"][f"primary{end}"]) for end in ("", "_mapped", "_duplicates")
        )
        counts = (max(0, mapped - duplicates), min(mapped, duplicates), reads - mapped)
        values += [
            {"sample": output["name"], "fate": fate, "reads": count, "rank": rank}
            for rank, (fate, count) in enumerate(zip(_FATES, counts, strict=True))
        ]
    scale = {"domain": list(_FATES), "range": list(_FATES.values())}
    chart = _chart(
        values,
        {"type": "bar"},
        x=_number("reads", "Reads"),
        y=_name("sample", sort=None),
        color=_name("fate", scale=scale, legend={"orient": "bottom"}),
        order=_number("rank", None),
    )
    height = max(120, 22 * len(outputs))
    yield Chart("Duplicates and unmapped reads", chart | {"height": height}, "Primary records only.")


def _inserts(outputs: Sequence[Json]) -> Iterator[Chart]:
    values = [
        {"sample": output["name"], "size": (number + 0.5) * output["inserts"]["step"], "share": count / total}
        for output in outputs
        if (total := sum(output["inserts"]["pairs"]))
        for number, count in enumerate(output["inserts"]["pairs"])
    ]
    if values:
        chart = _chart(
            values,
            {"type": "line", "strokeWidth": 1.5},
            x=_number("size", "Insert size (bases)"),
            y=_number("share", "Share of pairs", axis={"format": "%"}),
            color=_colour_by_sample(outputs),
        )
        note = "Proper pairs up to 2,000 bases, without duplicates."
        yield Chart("Insert sizes", chart | {"height": 180}, note)


def _steps(timeline: Sequence[Json], throughput: Sequence[Json]) -> Iterator[Chart]:
    rates = {row["step"]: row["records_per_second"] for row in throughput}
    names = {step: f"{step} ({rate:,}/s)" if rate else step for step, rate in rates.items()}
    values = [
        span | {"step": names[span["step"]]} for span in sorted(timeline, key=lambda span: span["start"])
    ]
    if values:
        chart = _chart(
            values,
            {"type": "bar", "opacity": 0.6, "stroke": "#2f6fd0"},
            x=_number("start", "Seconds"),
            x2={"field": "end"},
            y=_name("step", sort=None),
        )
        note = "A bar for each sample or piece. Sorting overlaps aligning."
        yield Chart("Steps and records a second", chart | {"height": 40 + 28 * len(names)}, note)


def _samples(samples: Sequence[Json]) -> Table:
    titles = {
        name: title for name, title in _FIGURES.items() if any(s.get(name) is not None for s in samples)
    }
    return Table("Samples", ["Sample", *titles.values()], [[s["name"], *map(s.get, titles)] for s in samples])


def _identity(rows: Sequence[Row]) -> Iterator[Table]:
    if not rows:
        return
    mixtures = [
        [r.sample, r.verdict, r.contamination_percent, r.sites] for r in rows if r.kind == "contamination"
    ]
    note = '"Not checked" means that there was too little depth or variation.'
    yield Table("Contamination", ["Sample", "Verdict", "Estimate %", "Sites"], mixtures, note)
    # What is out of the ordinary comes first: lanes that differ, and two names for one individual.
    pairs = sorted(
        (row for row in rows if row.kind != "contamination"),
        key=lambda row: (not _is_notable(row), row.kind == "samples"),
    )
    if pairs:
        cells = [
            [_PAIRS[r.kind], r.first, r.second, r.verdict, r.agreement_percent, r.sites]
            for r in pairs[:_MAX_PAIRS]
        ]
        note = "Whether the two are one individual. A tumour that lost alleles agrees less with its normal."
        note += f" The SQL table identity has all {len(pairs):,} pairs." * bool(pairs[_MAX_PAIRS:])
        yield Table("Identity", ["Pair", "First", "Second", "Verdict", "Agreement %", "Sites"], cells, note)


def _is_notable(row: Row) -> bool:
    return row.verdict == ("same" if row.kind == "samples" else "different")


def _tables(summary: Summary) -> Iterator[Table]:
    samples, outputs = summary.details["samples"], summary.chart_data["samples"]
    libraries = [
        [sample["name"], name, pairs, singles, 100 * share, optical, size]
        for sample in samples
        for name, singles, pairs, *_, optical, share, size in picard_rows(sample.get("libraries", {}))
    ]
    if libraries:
        columns = [
            "Sample",
            "Library",
            "Pairs",
            "Single reads",
            "Duplicates %",
            "Optical pairs",
            "Estimated size",
        ]
        note = "Mapped reads only. The size is the number of distinct molecules, as Picard estimates it."
        yield Table("Libraries", columns, libraries, note)
    lines = [[label(line), *(sum(o["flagstat"][line]) for o in outputs)] for line in outputs[0]["flagstat"]]
    yield Table(
        "Flagstat",
        ["Records", *(o["name"] for o in outputs)],
        lines,
        "Passed and failed quality control, together.",
    )
    contigs = [
        [
            o["name"],
            c["name"],
            c["length"],
            c["reads"],
            *(c[k] * n / max(c["length"], 1) for k, n in (("bases", 1), ("covered", 100))),
        ]
        for o in outputs
        for c in (o["coverage"] or {}).get("contigs", [])
    ]
    if contigs:
        columns = ["Sample", "Contig", "Length", "Reads", "Mean depth", "Covered %"]
        yield Table(
            "Coverage by contig",
            columns,
            contigs,
            "The contigs with most reads. The .coverage files have all.",
        )
    if steps := summary.details["throughput"]:
        devices = ", ".join(summary.details["devices"])
        columns = ["Step", "Records", "Bytes", "Seconds", "Records a second"]
        yield Table(
            "Steps",
            columns,
            [list(row.values()) for row in steps],
            devices and f"TensorFlow ordered on {devices}.",
        )
