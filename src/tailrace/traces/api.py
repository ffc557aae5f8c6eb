"""Without a workspace: make a dataset from spans, merge datasets, compare two periods and score traces."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path

from tailrace.sdk import InputError, Pipeline, Summary, UsageError
from tailrace.sdk.contract import Job, SourceDataset
from tailrace.sdk.direct import as_locations, find_inputs, run_direct, run_stages
from tailrace.sdk.doubts import require_accepted
from tailrace.sdk.errors import shown
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import (
    FileInfo,
    Location,
    PathLike,
    find_files,
    is_hidden,
    list_files,
    locate,
)
from tailrace.traces.analysis.results import Comparison
from tailrace.traces.layout import (
    ENDINGS,
    EXPECTS,
    ID_MANAGER,
    SPLITS,
    TEST,
    TEST_STORES,
    UNSPLIT,
    Destination,
    assign_splits,
    is_side_file,
    recognises,
)
from tailrace.traces.options import TraceOptions
from tailrace.traces.pipeline import PIPELINE, merging_to, pipeline_to


def preprocess(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    options: TraceOptions | None = None,
    *,
    meter: Meter | None = None,
    for_report: bool = False,
) -> Summary:
    """Write `output/id_manager/` and the five stores under `output/processed/`.

    `inputs` are files, folders, globs or URLs: train, val and test files, or an export that is then split.
    Here and below, `for_report` adds what only a report shows, which takes another pass over the spans.
    """
    source = ", ".join(map(str, as_locations(inputs)))
    files, unread = find_inputs(PIPELINE, inputs)
    splits = set(assign_splits(files).values())
    if not splits:
        raise InputError(source, f"no input found: expected {EXPECTS}.")
    missing = [name for split, name in enumerate(SPLITS[:UNSPLIT]) if split not in splits]
    if missing and splits not in ({UNSPLIT}, {TEST}):
        advice = "Add it, use csv-to-db for one file, or rename the files to have them split."
        raise InputError(source, f"no {'.csv or '.join(missing)}.csv here. {advice}")
    return _convert(
        files, locate(output), options or TraceOptions(), Destination(has_report=for_report), meter, unread
    )


def csv_to_db(
    folder: PathLike,
    output: PathLike,
    name: str,
    options: TraceOptions | None = None,
    *,
    test: bool | None = None,
    meter: Meter | None = None,
    for_report: bool = False,
) -> Summary:
    """Write `folder/NAME.csv` as the store `output/processed/NAME`, and keep the other stores there.

    A `test` file goes to test, test-drop and test-latency by its labels. By default only `test` is one.
    """
    if not name or name.startswith(".") or "/" in name:
        raise UsageError(f"{shown(name)} cannot name a store. Give the file's name without .csv.")
    source = locate(folder)
    beside = [file for file in list_files(source, recursive=False) if not is_hidden(file.name)]
    matches = [file for file in beside if file.name == f"{name}.csv"]
    matches = matches or [file for file in beside if re.fullmatch(re.escape(name) + ENDINGS, file.name)]
    if not matches:
        raise InputError(source / f"{name}.csv", "no such file.")
    is_test = name == "test" if test is None else test
    split = "test" if is_test else "train" if name == "train" else "val"
    files = [replace(file, name=f"{split}/{file.name}") for file in matches]
    files += [file for file in beside if is_side_file(file.name) and file not in matches]
    files += [
        replace(f, name=f"{ID_MANAGER}/{f.name}") for f in list_files(source / ID_MANAGER, recursive=False)
    ]
    stores = {store: store for store in TEST_STORES} if is_test else {split: name}
    files = [file for file in files if recognises(file.name)]
    destination = Destination(stores, has_report=for_report)
    summary = _convert(files, locate(output), options or TraceOptions(), destination, meter)
    if test is None and not is_test and "test" in name:
        note = f"{shown(name)} went to one store, whatever its labels. Add --test if it is a test file."
        return replace(summary, warnings=[*summary.warnings, note])
    return summary


def merge(
    datasets: Sequence[PathLike],
    output: PathLike,
    options: TraceOptions | None = None,
    *,
    score: PathLike | None = None,
    meter: Meter | None = None,
    for_report: bool = False,
) -> Summary:
    """Make one training set from all the spans of some dataset roots, with the options that made them.

    With `score`, the `datasets` give only train and val, and all of its graphs go to the test stores.
    """
    roots = {str(path): locate(path) for path in datasets}
    return _merge(roots, score, output, options or TraceOptions(), meter, for_report)


def merge_days(
    first: date | str,
    last: date | str,
    output: PathLike,
    options: TraceOptions | None = None,
    *,
    score: date | str | None = None,
    feed: str = "traces",
    home: PathLike | None = None,
    meter: Meter | None = None,
    for_report: bool = False,
) -> Summary:
    """`merge` for a range of a feed's published days. Days that are missing or stale are doubts."""
    from tailrace.traces.datasets.days import doubts_about_days, published_day, published_days

    options, workspace = options or TraceOptions(), None if home is None else str(home)
    roots, missing = published_days(workspace, feed, str(first), str(last))
    scored = None if score is None else published_day(workspace, feed, str(score))
    accepted = require_accepted(
        doubts_about_days(workspace, feed, [*roots, str(score)], missing), options.accept
    )
    summary = _merge(roots, scored, output, options, meter, for_report)
    return replace(summary, warnings=[*accepted, *summary.warnings])


def _merge(
    datasets: Mapping[str, Location],
    score: PathLike | None,
    output: PathLike,
    options: TraceOptions,
    meter: Meter | None,
    for_report: bool,
) -> Summary:
    from tailrace.traces.datasets.days import dataset_root

    given = [*datasets.items(), *([] if score is None else [(str(score), locate(score))])]
    sources: dict[str, SourceDataset] = {}
    for name, path in given:
        root = dataset_root(path)
        sources.pop(_real(root), None)  # The one to score must come last, even if it is among the others.
        sources[_real(root)] = SourceDataset(PIPELINE.name, name, root, {})
    if _real(locate(output)) in sources:
        raise UsageError(f"{output}: this is one of the datasets to merge. Choose another folder.")
    if len(sources) < (1 if score is None else 2):
        raise UsageError(f"there is no dataset to merge{'' if score is None else ' but the one to score'}.")
    destination = Destination(scores_last=score is not None, has_report=for_report)
    pipeline = merging_to(destination, frozenset(options.model_fields_set))

    def work(job: Job[TraceOptions]) -> Summary:
        return _run(pipeline, replace(job, sources=list(sources.values())))

    return run_direct(pipeline, options, [], output, meter, work=work)


def compare(
    before: PathLike | Sequence[PathLike],
    after: PathLike | Sequence[PathLike],
    options: TraceOptions | None = None,
    *,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    meter: Meter | None = None,
) -> Comparison:
    """Rank the services by how likely each is the cause of what changed from `before` to `after`.

    Each is a store, a dataset root, a published day's folder, or exports. All their spans are used.
    `start` and `end` choose a window of `after`, in UTC unless they have a zone. Without, one is looked for.
    """
    from tailrace.traces.analysis.bursts import Window
    from tailrace.traces.analysis.comparing import compare_periods

    window = None if start is None and end is None else Window.of(start, end)
    return compare_periods(before, after, options or TraceOptions(), meter or Meter(), window)


def score(
    normal: PathLike | Sequence[PathLike],
    day: PathLike | Sequence[PathLike],
    output: PathLike,
    options: TraceOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Score each of the day's traces against the normal ones, into `scores.parquet` and `worst.json`.

    `normal` and `day` are given as for `compare`.
    """
    from tailrace.traces.analysis.scoring import score_day

    if locate(output).is_file():
        raise UsageError(f"{output}: the output must be a folder, and this is a file.")
    return score_day(normal, day, locate(output), options or TraceOptions(), meter or Meter())


def _convert(
    files: list[FileInfo],
    output: Location,
    options: TraceOptions,
    destination: Destination,
    meter: Meter | None,
    unread: Sequence[FileInfo] = (),
) -> Summary:
    by_option = {_real(file.path) for file in find_files(options.paths().values())}
    files = [file for file in files if _real(file.path) not in by_option]
    if not assign_splits(files):
        raise UsageError(f"no input is left beside the side files: expected {EXPECTS}.")
    given = [locate(options.id_manager)] if options.id_manager else []
    given = given or [file.path.parent for file in files if file.name.startswith(f"{ID_MANAGER}/")]
    in_place = _real(output / ID_MANAGER) in map(_real, given)
    destination = replace(destination, earlier=output / ID_MANAGER, in_place=in_place)
    work = partial(_run, pipeline_to(destination))
    return run_direct(PIPELINE, options, files, output, meter, work=work, unread=unread)


def _run(pipeline: Pipeline[TraceOptions], job: Job[TraceOptions]) -> Summary:
    from tailrace.traces.stages.record_files import held_in_memory

    with held_in_memory(job):
        return run_stages(pipeline, job)


def _real(path: Location) -> str:
    return os.path.realpath(path) if isinstance(path, Path) else str(path)
