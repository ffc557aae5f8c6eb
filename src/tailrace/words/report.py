"""A run's summary, and the report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import Section, counted
from tailrace.words.profiles.answers import group_name
from tailrace.words.profiles.summary import SUMMARY, ProfileSummary

_FIGURES = (
    "words",
    "tokens",
    "distinct_words",
    "documents",
    "bytes",
    "duplicate_documents",
    "near_duplicate_documents",
    "leaked_documents",
    "empty_documents",
)
_FILES_SHOWN, _RECORDS_SHOWN = 20, 5
_BARS = 20


def summarise(
    folder: Location,
    charts: Json,
    warnings: Sequence[str] = (),
    unread: Mapping[str, str] | None = None,
    descriptions: Sequence[str] = (),
    doubts: Sequence[Sequence[str]] = (),
) -> Summary:
    """`unread` gives the reason for each file that was found to be no part of the corpus.

    `descriptions` are the inputs that only describe the corpus. Each doubt is a kind and a message.
    """
    profile = ProfileSummary.from_json((folder / SUMMARY).read_bytes(), folder / SUMMARY)
    figures = {name: getattr(profile, name) for name in _FIGURES if getattr(profile, name) is not None}
    details = profile.model_dump(exclude={*_FIGURES, "format_version", "lengths", "outputs"})
    details |= {"description_files": list(descriptions)} if descriptions else {}
    set_aside = {"null_documents": profile.null_documents}
    set_aside |= {"bad_records": profile.bad_records} if profile.bad_records else {}
    summary = Summary(
        unit="documents",
        rows_in=profile.documents + sum(set_aside.values()),
        rows_out=profile.documents,
        set_aside=set_aside,
        on_purpose=["null_documents"] if _has_few_nulls(profile) else [],
        figures=figures,
        details=details | {"unread_files": [file.name for file in profile.bad_files]},
        warnings=[*warnings, *_warnings(profile, charts["bad_records"])],
        doubts=[Doubt(*doubt) for doubt in doubts],
        chart_data=charts | profile.model_dump(include={"lengths"}),
    )
    return with_unread_files(summary, unread or {})


def _has_few_nulls(profile: ProfileSummary) -> bool:
    """A null has no text to lose. Many of them suggest that the text is in another field."""
    return profile.null_documents < 10 and 3 * profile.null_documents <= profile.documents


def with_unread_files(summary: Summary, reasons: Mapping[str, str]) -> Summary:
    warnings = [f"{name} was not read: {reason}" for name, reason in islice(reasons.items(), _FILES_SHOWN)]
    if len(reasons) > _FILES_SHOWN:
        warnings.append(f"{len(reasons):,} files in all were not read.")
    details = {**summary.details, "unread_files": [*summary.details["unread_files"], *reasons]}
    return replace(summary, details=details, warnings=[*summary.warnings, *warnings])


def _warnings(profile: ProfileSummary, bad_records: Sequence[Sequence[Any]]) -> Iterator[str]:
    for file in profile.bad_files[:_FILES_SHOWN]:
        yield f"set aside {file.name}: {file.problem}"
    if others := [file.name for file in profile.bad_files[_FILES_SHOWN:]]:
        names = ", ".join(others[:_FILES_SHOWN]) + (", ..." if others[_FILES_SHOWN:] else "")
        yield f"set aside {counted(len(others), 'other files')} too, which {SUMMARY} lists: {names}"
    for name, unit, row, problem in bad_records[:_RECORDS_SHOWN]:
        yield f"set aside {name}, {unit} {row:,}: {problem}"
    if profile.bad_records > _RECORDS_SHOWN:
        yield f"{profile.bad_records:,} records in all were set aside; bad_records.parquet lists them."
    if profile.ngrams and profile.ngrams.max_undercount:
        yield f"a phrase's count may be up to {profile.ngrams.max_undercount:,} too low after merging."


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
    values = [{name: group_name(key), measure: value} for key, value, *_ in rows[:_BARS]]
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
        columns += ["Tokens"] if details["count_tokens"] else []
        rows = [[group_name(name), *figures][: len(columns)] for name, *figures in data["groups"]]
        yield Table("Groups", columns, rows, f"The largest {len(rows):,} of {details['distinct_groups']:,}.")
    for table, title, column in (
        ("words", "Most common words", "Word"),
        ("ngrams", "Most common phrases", "Phrase"),
    ):
        if data[table]:
            yield Table(title, [column, "Count", "Documents"], data[table])
    if listed := data["bad_records"]:
        rows = [[name, f"{unit} {row:,}", problem] for name, unit, row, problem in listed]
        note = f"The first {len(rows):,} of {details['bad_records']:,}. bad_records.parquet has them all."
        yield Table("Bad records", ["File", "Place", "Problem"], rows, note)
    facts = {
        "Tokenizer": f"{details['tokenizer']} ({details['unicode_version']})",
        "Files counted": f"{details['source_files']:,}",
        "Files set aside": f"{len(details['bad_files']):,}",
        "Documents with no words": f"{details['wordless_documents']:,}",
        "Mean word length": f"{details['mean_word_length']:.2f} characters",
    }
    if tokenizer := details["count_tokens"]:
        facts["Tokens counted with"] = f"{tokenizer['name']} (SHA-256 {tokenizer['sha256'][:12]})"
    if similarity := details.get("near_duplicates"):
        facts["Near-duplicates"] = f"At least {similarity:g} similar to an earlier document"
    if sets := details.get("test_sets"):
        facts["Test sets"] = (
            f"{counted(sets['questions'], 'questions')} in {counted(len(sets['files']), 'files')}"
        )
    yield Table("About this profile", ["Fact", "Value"], list(facts.items()))
