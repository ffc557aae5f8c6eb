"""Run a pipeline in a test, and check that its result does not depend on how the work was split or
stopped.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.advance import run_partition
from tailrace.sdk.contract import RESERVED_OUTPUTS, Job, Json, Pipeline, Stage
from tailrace.sdk.direct import find_inputs, run_direct
from tailrace.sdk.options import Options
from tailrace.sdk.storage.locations import PathLike, absolute, locate
from tailrace.sdk.summary import Summary
from tailrace.store.partition import require_current

__all__ = ["check_pipeline", "run"]

GivenOptions = Options | Mapping[str, Any] | None

_PARTITION = "test"


class _Stopped(BaseException):
    """Ends a run as a kill would. A pipeline's own `except Exception` does not catch it."""


def run(
    pipeline: Pipeline[Any],
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: GivenOptions = None,
) -> Summary:
    """Run a pipeline on files or folders with no workspace, and leave its results in the folder `output`."""
    files, unread = find_inputs(pipeline, inputs)
    return run_direct(pipeline, pipeline.options.parse(_as_values(options)), files, output, unread=unread)


def check_pipeline(
    pipeline: Pipeline[Any],
    inputs: PathLike,
    options: GivenOptions = None,
    *,
    shards: Sequence[int] = (1, 2, 5),
    read: Callable[[Path], Any] = Path.read_bytes,
) -> None:
    """Raise AssertionError unless every way of running gives the same files, row counts and figures.

    The pipeline runs on the file or folder `inputs` in temporary workspaces: once for each number of
    `shards`, and once more with a stop and a resume after every shard, each of which also runs twice. Pass
    `read` to compare files by something other than their bytes.
    """
    values = _as_values(options)
    ways = {f"with shards={number}": (values | {"shards": number}, False) for number in shards}
    ways["after a resume"] = values | {"shards": sorted(shards)[len(shards) // 2]}, True
    results = {name: _result(pipeline, inputs, *way, read) for name, way in ways.items()}
    first, expected = next(iter(results.items()))
    for name, found in results.items():
        if different := [key for key in sorted({*expected, *found}) if expected.get(key) != found.get(key)]:
            raise AssertionError(
                f"{pipeline.name} gives another result {name} than {first}: {', '.join(different)}"
            )


def _as_values(options: GivenOptions) -> dict[str, Any]:
    return options.model_dump(exclude_defaults=True) if isinstance(options, Options) else dict(options or {})


def _result(
    pipeline: Pipeline[Any], inputs: PathLike, values: Json, is_interrupted: bool, read: Callable[[Path], Any]
) -> dict[str, Any]:
    paths = {info.name for info in pipeline.options.describe() if info.is_path}
    values = {
        key: str(absolute(locate(value))) if key in paths and value else value
        for key, value in values.items()
    }
    request = Request(_PARTITION, absolute(locate(inputs)), options=values)
    with tempfile.TemporaryDirectory() as home:
        while True:
            workspace = Workspace(home)
            workspace.feeds.add(_stopping_early(pipeline) if is_interrupted else pipeline)
            try:
                run_partition(workspace, pipeline.name, request)
                break
            except _Stopped:
                continue
        dataset = require_current(workspace.published, pipeline.name, _PARTITION)
        names = [entry.path for entry in dataset.manifest.outputs if entry.path not in RESERVED_OUTPUTS]
        counts = dataset.manifest.model_dump(include={"rows_in", "rows_out", "set_aside", "figures"})
        return counts | {f"the file {name}": read(Path(str(dataset.folder), name)) for name in names}


def _stopping_early(pipeline: Pipeline[Any]) -> Pipeline[Any]:
    """The same pipeline. A run of it finishes one shard, and is stopped just before the next is recorded."""
    calls = count(1)

    def stopping(stage: Stage[Any]) -> Stage[Any]:
        def run_shard(job: Job[Any], shard: Json) -> Json:
            result = stage.run(job, shard)
            if next(calls) == 2:
                raise _Stopped
            return result

        return replace(stage, run=run_shard)

    return replace(pipeline, stages=[stopping(stage) for stage in pipeline.stages])
