"""Run a pipeline's stages with no workspace, for the direct commands and the Python API."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from tailrace.sdk.compressed import refuse_lfs_pointer
from tailrace.sdk.contract import InputFile, Job, Json, OptionsT, Pipeline
from tailrace.sdk.copies import without_compressed_copies
from tailrace.sdk.default_doubts import check_accept, with_default_doubts
from tailrace.sdk.doubts import require_accepted
from tailrace.sdk.errors import InputError, UsageError
from tailrace.sdk.meter import Meter
from tailrace.sdk.notices import collecting_warnings
from tailrace.sdk.options import Options
from tailrace.sdk.storage.atomic import atomic_folder
from tailrace.sdk.storage.locations import FileInfo, Location, PathLike, find_files, locate, read_range
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.summary import Summary

_LFS_POINTER_SIZES = range(120, 200)


def as_locations(values: Iterable[PathLike] | PathLike) -> list[Location]:
    """The Python API takes one path or several."""
    is_one = isinstance(values, str | os.PathLike) or not isinstance(values, Iterable)
    return [locate(value) for value in cast("Iterable[PathLike]", [values] if is_one else values)]


def find_inputs(
    pipeline: Pipeline[Any], inputs: Iterable[PathLike] | PathLike
) -> tuple[list[FileInfo], list[FileInfo]]:
    """The files to read, and those that are left unread.

    A file that is named is taken whatever its ending. From a folder, only those that the pipeline knows are.
    """
    places = as_locations(inputs)
    named = {str(file.path) for file in find_files(place for place in places if not place.is_dir())}
    files, unread = [], []
    for file in find_files(places):
        if str(file.path) in named or pipeline.recognises(file.name):
            files.append(file)
        else:
            unread.append(file)
    if not files:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {pipeline.expects}.")
    return without_compressed_copies(files), unread


def refuse_lfs_pointers(files: Iterable[FileInfo]) -> None:
    for file in files:
        if file.size in _LFS_POINTER_SIZES:
            refuse_lfs_pointer(file.path, read_range(file.path, 0, 64))


def run_direct(
    pipeline: Pipeline[OptionsT],
    options: OptionsT,
    inputs: Sequence[FileInfo],
    output: PathLike,
    meter: Meter | None = None,
    *,
    work: Callable[[Job[OptionsT]], Summary] | None = None,
    unread: Sequence[FileInfo] = (),
) -> Summary:
    """Run the stages, or `work` in their place, and put the results in the folder `output`.

    After an error nothing is written. Files in `output` that this run does not write are kept.
    """
    check_accept(pipeline, options.accept)
    folder = locate(output)
    if folder.is_file():
        raise UsageError(f"{folder}: the output must be a folder, and this is a file.")
    with atomic_folder(folder) as temporary, direct_job(options, inputs, temporary, meter) as job:
        job = replace(job, unread=unread)
        return _settle_doubts(work(job), options) if work else run_stages(pipeline, job)


@contextmanager
def direct_job(
    options: OptionsT, inputs: Sequence[FileInfo], output: Location | None = None, meter: Meter | None = None
) -> Iterator[Job[OptionsT]]:
    """A job whose work folder is private and temporary. So is its output folder, unless one is given."""
    with scratch_folder() as temporary:
        for name in ("work", "scratch", "output"):
            (temporary / name).mkdir()
        threads, memory = options.budget()
        yield Job(
            options=options,
            partition="",
            inputs=_as_inputs(inputs),
            side_inputs={name: _as_inputs(find_files([path])) for name, path in options.paths().items()},
            work=temporary / "work",
            output=output or temporary / "output",
            cache=None,
            state=None,
            scratch=temporary / "scratch",
            threads=threads,
            memory=memory,
            meter=meter or Meter(),
        )


def _as_inputs(files: Sequence[FileInfo]) -> list[InputFile]:
    return [InputFile(**vars(file)) for file in files]


def run_stages(pipeline: Pipeline[OptionsT], job: Job[OptionsT]) -> Summary:
    """Run every shard of every stage, one after another, then `finish`. A doubt raises DoubtfulResult."""
    refuse_lfs_pointers(job.inputs)
    results: dict[str, list[Json]] = {}
    with collecting_warnings(job.paths_read()) as warnings:
        for stage in pipeline.stages:
            shards = _as_json(stage.plan(job, results))
            done = []
            for number, shard in enumerate(shards, 1):
                job.meter.start(None, "", stage.name + (f" {number}/{len(shards)}" if shards[1:] else ""))
                done.append(_as_json(stage.run(job, shard)))
            results[stage.name] = done
        summary = pipeline.finish(job, results)
    summary = replace(summary, warnings=[*summary.warnings, *warnings])
    return _settle_doubts(with_default_doubts(pipeline, job, summary), job.options)


def _settle_doubts(summary: Summary, options: Options) -> Summary:
    accepted = require_accepted(summary.doubts, options.accept)
    return replace(summary, warnings=list(dict.fromkeys([*summary.warnings, *accepted])))


def _as_json(value: Any) -> Any:
    # Under Airflow these values pass through JSON, and both ways of running must see the same.
    return json.loads(json.dumps(value))
