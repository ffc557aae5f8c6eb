"""A run's summary, and the report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json, Section
from tailrace.sdk.storage import Location

_FIGURES = ("words", "distinct_words", "documents", "bytes", "duplicate_documents", "empty_documents")
_BAD_FILES_SHOWN = 20
_BARS = 20


def summarise(folder: Location, charts: Json, warnings: Sequence[str] = ()) -> Summary:
    from tailrace.words.profiles.summary import SUMMARY, ProfileSummary

    profile = ProfileSummary.from_json((folder / SUMMARY).read_bytes(), folder / SUMMARY)
    bad = profile.bad_files
    notes = [f"set aside {file.name}: {file.problem}" for file in bad[:_BAD_FILES_SHOWN]]
    if len(bad) > _BAD_FILES_SHOWN:
        notes.append(f"{len(bad):,} files in all were set aside; {SUMMARY} lists them.")
    if profile.ngrams and profile.ngrams.max_undercount:
        notes.append(
            f"a phrase's count may be up to {profile.ngrams.max_undercount:,} too low after merging."
        )
    return Summary(
        unit="documents",
        rows_in=profile.documents + profile.null_documents,
        rows_out=profile.documents,
        set_aside={"null_documents": profile.null_documents},
        figures={name: getattr(profile, name) for name in _FIGURES},
        details=profile.model_dump(exclude={*_FIGURES, "format_version", "lengths", "outputs"}),
        warnings=[*warnings, *notes],
        chart_data=charts | profile.model_dump(include={"lengths"}),
    )


def report(summary: Summary) -> list[Section]:
    return [*(_charts(summary) if summary.figures["words"] else ()), *_tables(summary)]


def _charts(summary: Summary) -> Iterator[Chart]:
    data, details = summary.chart_data, summary.details
    share = sum(row[1] for row in data["words"][:_BARS]) / summary.figures["words"]
    yield Chart(
        "Top words", _bars(data["words"], "Word", "Occurrences"), f"These are {share:.1%} of all words."
    )
    note = f"Natural text falls in a nearly straight line. {details['words_seen_once']:,} words occur once."
    yield Chart("Rank and frequency", _rank_curve(data["ranks"]), note)
    for measure in ("words", "bytes", "tokens"):
        if lengths := data["lengths"].get(measure):
            median = f"The median is {lengths['quantiles']['50']:,}."
            yield Chart(f"Document length in {measure}", _histogram(lengths["histogram"], measure), median)
    if data["ngrams"]:
        title = f"Top phrases of {details['ngrams']['size']} words"
        yield Chart(title, _bars(data["ngrams"], "Phrase", "Occurrences"))
    if data["groups"]:
        yield Chart(f"Documents by {details['group_column']}", _bars(data["groups"], "Group", "Documents"))


def _spec(mark: str, values: list[Json], x: Json, y: Json, **more: Any) -> Json:
    """A Vega-Lite chart, whose tooltip gives the values on both axes."""
    tooltip = [
        {"field": axis["field"], "type": axis["type"]}
        | ({"format": ","} if axis["type"] == "quantitative" else {})
        for axis in (x, y)
    ]
    return {
        "data": {"values": values},
        "mark": mark,
        "encoding": {"x": x, "y": y, "tooltip": tooltip},
        **more,
    }


def _bars(rows: list[list[Any]], name: str, measure: str) -> Json:
    values = [{name: _name(key), measure: value} for key, value, *_ in rows[:_BARS]]
    x = {"field": measure, "type": "quantitative", "axis": {"tickCount": 5}}
    y = {"field": name, "type": "nominal", "sort": None, "title": None}
    return _spec("bar", values, x, y, height=max(60, 16 * len(values)))


def _rank_curve(points: list[list[int]]) -> Json:
    logarithmic = {
        "type": "quantitative",
        "scale": {"type": "log", "nice": False},
        "axis": {"values": [10**power for power in range(13)], "format": "~s"},
    }
    values = [{"Rank": rank, "Occurrences": count} for rank, count in points]
    x, y = ({"field": field, **logarithmic} for field in ("Rank", "Occurrences"))
    return _spec("line", values, x, y, height=16 * _BARS)


def _histogram(bins: list[Json], measure: str) -> Json:
    values = [{measure.capitalize(): _range(bin), "Documents": bin["documents"]} for bin in bins]
    x = {"field": measure.capitalize(), "type": "nominal", "sort": None, "axis": {"labelAngle": -40}}
    return _spec("bar", values, x, {"field": "Documents", "type": "quantitative"})


def _name(key: str | None) -> str:
    return "(null)" if key is None else key or "(empty)"


def _range(bin: Json) -> str:
    return f"{bin['low']:,}" + (f"–{bin['high']:,}" if bin["high"] > bin["low"] else "")


def _tables(summary: Summary) -> Iterator[Table]:
    data, details, documents = summary.chart_data, summary.details, summary.figures["documents"]
    if documents:
        percents = {"Shortest": "0", "5 %": "5", "25 %": "25", "Median": "50", "75 %": "75", "95 %": "95"}
        percents |= {"99 %": "99", "Longest": "100"}
        rows = [
            [
                measure.capitalize(),
                lengths["total"] / documents,
                *map(lengths["quantiles"].get, percents.values()),
            ]
            for measure, lengths in data["lengths"].items()
        ]
        yield Table("Document lengths", ["Measure", "Mean", *percents], rows)
    if data["groups"]:
        columns = [details["group_column"], "Documents", "Null", "Empty", "Bytes", "Words", "Distinct words"]
        rows = [[_name(name), *figures] for name, *figures in data["groups"]]
        yield Table("Groups", columns, rows, f"The largest {len(rows):,} of {details['distinct_groups']:,}.")
    for table, title, column in (
        ("words", "Most common words", "Word"),
        ("ngrams", "Most common phrases", "Phrase"),
    ):
        if data[table]:
            yield Table(title, [column, "Count", "Documents"], data[table])
    facts = {
        "Tokenizer": f"{details['tokenizer']} (Unicode {details['unicode_version']})",
        "Files counted": f"{details['source_files']:,}",
        "Files set aside": f"{len(details['bad_files']):,}",
        "Documents with no words": f"{details['wordless_documents']:,}",
        "Mean word length": f"{details['mean_word_length']:.2f} characters",
    }
    yield Table("About this profile", ["Fact", "Value"], list(facts.items()))
