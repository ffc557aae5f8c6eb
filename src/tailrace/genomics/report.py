"""The report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json, Section, label

#: As many as colours can tell apart. The table of samples has them all.
_MAX_SAMPLES = 8
_MAX_BARS = 60
_FATES = {"Mapped, unique": "#2f6fd0", "Duplicate": "#e8953a", "Unmapped": "#aab2c3"}
_LENGTH_UNITS = {"Mb": 1e6, "kb": 1e3, "bases": 1}


def report(summary: Summary) -> list[Section]:
    outputs = summary.chart_data["samples"]
    charts = _Charts(outputs[:_MAX_SAMPLES])
    return [
        *charts.depth(),
        *charts.fates(outputs[:_MAX_BARS]),
        *charts.inserts(),
        *charts.steps(summary.chart_data["timeline"], summary.details["throughput"]),
        *_tables(summary),
    ]


class _Charts:
    """Each method yields one chart, or none if there is nothing to show."""

    def __init__(self, outputs: Sequence[Json]) -> None:
        import altair

        self.alt, self.outputs = altair, outputs
        scale = altair.Scale(domain=[output["name"] for output in outputs])
        self.colour = altair.Color(
            "sample:N", title=None, scale=scale, legend=altair.Legend(orient="bottom", columns=4)
        )

    def _chart(self, values: list[Json], **properties: Any) -> Any:
        return self.alt.Chart(self.alt.Data(values=values), **properties)

    def depth(self) -> Iterator[Chart]:
        covered = {
            o["name"]: o["coverage"] for o in self.outputs if o["coverage"] and o["coverage"]["contigs"]
        }
        if not covered:
            return
        first = next(iter(covered.values()))
        genome = max(coverage["genome_bases"] for coverage in covered.values())
        unit, size = next(
            ((u, size) for u, size in _LENGTH_UNITS.items() if genome >= 5 * size), ("bases", 1)
        )
        values = [
            {"sample": name, "at": number * coverage["window_bases"] / size, "depth": depth}
            for name, coverage in covered.items()
            for number, depth in enumerate(coverage["depths"])
        ]
        scale = self.alt.Scale(domain=[0, genome / size], nice=False)
        x = self.alt.X(
            "at:Q", title=f"Along the genome ({unit})", scale=scale, axis=self.alt.Axis(grid=False)
        )
        y = self.alt.Y("depth:Q", title="Mean depth")
        lines = (
            self._chart(values).mark_line(interpolate="step-after", strokeWidth=1.3).encode(x, y, self.colour)
        )
        wide = [
            {"at": c["start"] / size, "name": c["name"]}
            for c in first["contigs"]
            if c["length"] > genome / 70
        ]
        starts = self._chart(wide).encode(x)
        names = starts.mark_text(align="left", dx=3, dy=-6, y=0, color="#44506a").encode(text="name:N")
        note = f"In windows of {first['window_bases']:,} bases, without duplicates."
        yield Chart("Coverage", starts.mark_rule(color="#aab2c3") + names + lines, note, wide=True)

    def fates(self, outputs: Sequence[Json]) -> Iterator[Chart]:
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
        scale = self.alt.Scale(domain=list(_FATES), range=list(_FATES.values()))
        bars = self._chart(values, height=max(120, 22 * len(outputs))).mark_bar()
        chart = bars.encode(
            x=self.alt.X("reads:Q", title="Reads"),
            y=self.alt.Y("sample:N", title=None, sort=None),
            color=self.alt.Color("fate:N", title=None, scale=scale, legend=self.alt.Legend(orient="bottom")),
            order="rank:Q",
        )
        yield Chart("Duplicates and unmapped reads", chart, "Primary records only.")

    def inserts(self) -> Iterator[Chart]:
        values = [
            {
                "sample": output["name"],
                "size": (number + 0.5) * output["inserts"]["step"],
                "share": count / total,
            }
            for output in self.outputs
            if (total := sum(output["inserts"]["pairs"]))
            for number, count in enumerate(output["inserts"]["pairs"])
        ]
        if values:
            x = self.alt.X("size:Q", title="Insert size (bases)")
            y = self.alt.Y("share:Q", title="Share of pairs", axis=self.alt.Axis(format="%"))
            chart = self._chart(values, height=180).mark_line(strokeWidth=1.5).encode(x, y, self.colour)
            yield Chart("Insert sizes", chart, "Proper pairs up to 2,000 bases, without duplicates.")

    def steps(self, timeline: Sequence[Json], throughput: Sequence[Json]) -> Iterator[Chart]:
        rates = {row["step"]: row["records_per_second"] for row in throughput}
        names = {step: f"{step} ({rate:,}/s)" if rate else step for step, rate in rates.items()}
        values = [
            span | {"step": names[span["step"]]} for span in sorted(timeline, key=lambda span: span["start"])
        ]
        if values:
            bars = self._chart(values, height=40 + 28 * len(names)).mark_bar(opacity=0.6, stroke="#2f6fd0")
            chart = bars.encode(
                self.alt.X("start:Q", title="Seconds"),
                self.alt.Y("step:N", sort=None, title=None),
                x2="end:Q",
            )
            yield Chart(
                "Steps and records a second",
                chart,
                "A bar for each sample or piece. Sorting overlaps aligning.",
            )


def _tables(summary: Summary) -> Iterator[Table]:
    samples, outputs = summary.details["samples"], summary.chart_data["samples"][:_MAX_SAMPLES]
    figures = ["reads", "mapped_percent", "duplicate_percent", "mean_depth", "covered_percent"]
    columns = ["Sample", "Reads", "Mapped %", "Duplicates %", "Mean depth", "Covered %"]
    yield Table("Samples", columns, [[sample["name"], *map(sample.get, figures)] for sample in samples])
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
