"""The words pipeline. Its stages are imported when they run, because they load numba and Arrow."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from tailrace.sdk import Job, Pipeline, Stage, Summary
from tailrace.sdk.contract import Check, Results
from tailrace.words.formats import EXPECTED, is_corpus_file
from tailrace.words.options import WordsOptions
from tailrace.words.report import report, summarise


def _on_call(module: str, function: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(importlib.import_module(f"tailrace.words.{module}"), function)(
        *arguments
    )


def _finish(job: Job[WordsOptions], results: Results) -> Summary:
    return summarise(job.output, results["write"][0])


PIPELINE = Pipeline(
    name="words",
    description="Count the words of a text corpus exactly, and measure its drift from day to day.",
    logic_version=1,
    options=WordsOptions,
    recognises=is_corpus_file,
    expects=EXPECTED,
    stages=[
        Stage(name, _on_call("stages", f"plan_{name}"), _on_call("stages", name))
        for name in ("count", "merge", "write")
    ],
    finish=_finish,
    report=report,
    check=Check("drift", _on_call("drift", "check_drift")),
)
