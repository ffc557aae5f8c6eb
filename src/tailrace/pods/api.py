"""Convert lists with no workspace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

from tailrace.pods.options import PodsOptions
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk import InputError, Summary, UsageError
from tailrace.sdk.contract import Meter, direct_job, run_stages
from tailrace.sdk.storage import FileInfo, Location, PathLike, atomic_folder, find_files, list_files, locate


def convert(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: PodsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Write each pod list or node list `X.csv` as `output/X/X.yaml`. After an error, nothing is written.

    `inputs` are files, folders, globs or URLs. Files in `output` that this run does not write are kept.
    """
    files, folder = _find_lists(inputs), locate(output)
    if folder.is_file():
        raise UsageError(f"{folder}: the output must be a folder, and this is a file.")
    with atomic_folder(folder) as aside, direct_job(options or PodsOptions(), files, aside, meter) as job:
        summary = run_stages(PIPELINE, job)
        written = {info.name for info in list_files(aside)}
    return replace(summary, warnings=[*summary.warnings, *_strays(folder, written)])


def _find_lists(inputs: Iterable[PathLike] | PathLike) -> list[FileInfo]:
    """A file that is named is taken whatever its ending; from a folder, only the lists are."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    places = [locate(value) for value in cast("Iterable[PathLike]", inputs if several else [inputs])]
    named = {str(file.path) for file in find_files(place for place in places if not place.is_dir())}
    lists = [file for file in find_files(places) if str(file.path) in named or PIPELINE.recognises(file.name)]
    if not lists:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {PIPELINE.expects}.")
    return lists


def _strays(output: Location, written: set[str]) -> Iterator[str]:
    """A consumer loads a whole folder, so an earlier run's node list would double the cluster."""
    for folder in sorted({name.partition("/")[0] for name in written if "/" in name}):
        for file in list_files(output / folder):
            if file.name.endswith((".yaml", ".yml")) and f"{folder}/{file.name}" not in written:
                yield f"{file.path} is not from this run, but would be loaded with its folder."
