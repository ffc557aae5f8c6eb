"""The `words_clean` pipeline. Its stages are imported when they run, because they load numba and Arrow."""

from __future__ import annotations

from tailrace.sdk import Options, Pipeline, Stage, Summary, Table, option
from tailrace.sdk.lazy import lazy
from tailrace.words.options import TEST_COLUMN


class CleanOptions(Options):
    """What to remove."""

    near_duplicates: float | None = option(
        None,
        "Remove documents that are at least this similar to an earlier one. Default: the profile's, or 0.8.",
        ge=0.5,
        le=1,
    )
    test_sets: str | None = option(
        None,
        "Remove the documents that hold a question from this file or folder, and any that the profile found.",
        is_path=True,
    )
    test_column: str | None = option(None, TEST_COLUMN, min_length=1)


def _stage(name: str) -> Stage[CleanOptions]:
    module = f"tailrace.words.clean.{name}"
    return Stage(name, lazy(f"{module}:plan"), lazy(f"{module}:run"))


def _report(summary: Summary) -> list[Table]:
    rows = summary.chart_data["removed"]
    note = f"The first {len(rows):,} of {summary.rows_in - summary.rows_out:,}. removed.parquet has them all."
    return (
        [Table("Removed", ["File", "Row", "Reason", "Matched file", "Matched row"], rows, note)]
        if rows
        else []
    )


PIPELINE = Pipeline(
    name="words_clean",
    description="Write a corpus without its duplicates, near-duplicates and leaked test questions.",
    version=1,
    options=CleanOptions,
    recognises=lambda name: name.endswith(("/fingerprints.parquet", "/documents.parquet", "/summary.json")),
    is_side_file=lambda name: True,
    expects="the datasets of a words feed, which `after` names",
    stages=[_stage("describe"), _stage("match"), _stage("write")],
    finish=lazy("tailrace.words.clean.write:finish"),
    report=_report,
    tables={"removed": "removed.parquet"},
)
