"""Run a pipeline's stages with no workspace, for the direct commands and the Python API."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tailrace.core.meter import Meter
from tailrace.core.pipeline import InputFile, Job, Json, OptionsT, Pipeline
from tailrace.core.resources import available_threads, default_memory, parse_size
from tailrace.core.scratch import scratch_folder
from tailrace.core.storage import FileInfo, Location, find_files
from tailrace.core.summary import Summary


@contextmanager
def direct_job(
    options: OptionsT, inputs: Sequence[FileInfo], output: Location, meter: Meter | None = None
) -> Iterator[Job[OptionsT]]:
    """A job whose work folder is private and temporary. Take `output` from `atomic_folder`."""
    with scratch_folder() as temporary:
        work, scratch = temporary / "work", temporary / "scratch"
        work.mkdir()
        scratch.mkdir()
        yield Job(
            options=options,
            partition="",
            inputs=_as_inputs(inputs),
            side_inputs={name: _as_inputs(find_files([path])) for name, path in options.paths().items()},
            work=work,
            output=output,
            cache=None,
            state=None,
            scratch=scratch,
            threads=options.threads or available_threads(),
            memory=parse_size(options.memory) if options.memory else default_memory(),
            meter=meter or Meter(),
        )


def _as_inputs(files: Sequence[FileInfo]) -> list[InputFile]:
    return [InputFile(**vars(file)) for file in files]


def run_stages(pipeline: Pipeline[OptionsT], job: Job[OptionsT]) -> Summary:
    """Run every shard of every stage, one after another, then `finish`."""
    results: dict[str, list[Json]] = {}
    for stage in pipeline.stages:
        shards = _as_json(stage.plan(job, results))
        done = []
        for number, shard in enumerate(shards, 1):
            job.meter.start(None, "", stage.name + (f" {number}/{len(shards)}" if len(shards) > 1 else ""))
            done.append(_as_json(stage.run(job, shard)))
        results[stage.name] = done
    return pipeline.finish(job, results)


def _as_json(value: Any) -> Any:
    # Under Airflow these values pass through JSON, and both ways of running must see the same.
    return json.loads(json.dumps(value))
