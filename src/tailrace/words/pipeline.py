"""The words pipeline. Its stages are imported when they run, because they load numba and Arrow."""

from __future__ import annotations

from dataclasses import replace

from tailrace.sdk import Pipeline, Stage
from tailrace.sdk.contract import Check
from tailrace.sdk.lazy import lazy
from tailrace.words.options import WordsOptions
from tailrace.words.readers.formats import EXPECTED, is_corpus_file, is_side_file
from tailrace.words.report import report

_TABLES = (
    "words",
    "lengths",
    "fingerprints",
    "ngrams",
    "groups",
    "group_words",
    "group_tokens",
    "bad_records",
    "documents",
)


def _stage(name: str, if_empty: str = "", weight: float = 1) -> Stage[WordsOptions]:
    module = f"tailrace.words.stages.{name}"
    return Stage(name, lazy(f"{module}:plan"), lazy(f"{module}:run"), if_empty, weight)


_COUNTING = Pipeline(
    name="words",
    description="Count the words of a text corpus exactly, and measure its drift from day to day.",
    version=2,
    options=WordsOptions,
    recognises=is_corpus_file,
    is_side_file=is_side_file,
    expects=EXPECTED,
    stages=[
        _stage("count", "from the cache", weight=4),
        _stage("merge", "done within write", weight=0.5),
        _stage("write"),
    ],
    finish=lazy("tailrace.words.stages.write:finish"),
    report=report,
    check=Check("drift", lazy("tailrace.words.profiles.drift:check_drift")),
    doubts={
        "unread-members": "Over 5 % of a tar archive is in members whose names show no format.",
        "unicode-versions": "Profiles that are added up or compared used different Unicode or ICU versions.",
        "changed-sources": "`find`, `duplicates` or `shared` read other documents than the profile counted.",
    },
    tables={name: f"{name}.parquet" for name in _TABLES},
    commands="tailrace.words.cli:app",
)
_ROLL_UP = replace(
    _COUNTING,
    recognises=lambda name: name.endswith((".parquet", "/summary.json")),
    is_side_file=lambda name: True,
    expects="the datasets of a words feed",
    stages=[_stage("roll_up")],
    finish=lazy("tailrace.words.stages.roll_up:finish"),
)
PIPELINE = replace(_COUNTING, rollup=_ROLL_UP)
