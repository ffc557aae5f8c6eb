"""Convert lists with no workspace."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tailrace.core.atomic import atomic_folder
from tailrace.core.direct import direct_job, run_stages
from tailrace.core.errors import InputError, UsageError
from tailrace.core.meter import Meter
from tailrace.core.storage import FileInfo, Location, PathLike, find_files, list_files, locate
from tailrace.core.summary import Summary
from tailrace.pods.options import PodsOptions
from tailrace.pods.pipeline import PIPELINE


def convert(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    options: PodsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Write each pod list or node list `X.csv` as `output/X/X.yaml`. After an error, nothing is written.

    `inputs` are files, folders, globs or URLs. Files in `output` that this run does not write are kept.
    """
    single = isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable)
    files, folder = _find_lists([inputs] if single else inputs), locate(output)  # type: ignore[arg-type,list-item]
    if folder.is_file():
        raise UsageError(f"{folder}: the output must be a folder, and this is a file.")
    with atomic_folder(folder) as aside, direct_job(options or PodsOptions(), files, aside, meter) as job:
        summary = run_stages(PIPELINE, job)
        written = {info.name for info in list_files(aside)}
    return replace(summary, warnings=[*summary.warnings, *_strays(folder, written)])


def _find_lists(inputs: Iterable[PathLike]) -> list[FileInfo]:
    """A file that is named is taken whatever its ending; from a folder, only the lists are."""
    places = [locate(value) for value in inputs]
    files = find_files(places)
    folders = [place for place in places if place.is_dir()]
    lists = [
        file
        for file in files
        if PIPELINE.recognises(file.name)
        or file.path in places
        or not any(map(file.path.is_relative_to, folders))
    ]
    if not lists:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {PIPELINE.expects}.")
    return lists


def _strays(output: Location, written: set[str]) -> Iterator[str]:
    """A consumer loads a whole folder, so an earlier run's node list would double the cluster."""
    for folder in sorted({name.partition("/")[0] for name in written if "/" in name}):
        for file in list_files(output / folder):
            if file.name.endswith((".yaml", ".yml")) and f"{folder}/{file.name}" not in written:
                yield f"{file.path} is not from this run, but would be loaded with its folder."
