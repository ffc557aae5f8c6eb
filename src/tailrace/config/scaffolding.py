"""`tailrace new`: a pipeline file to start from."""

from __future__ import annotations

import keyword
from pathlib import Path

from tailrace.config.settings import Settings
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import UsageError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.registry import PIPELINES_FOLDER, name_problem
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import list_files

#: A name and not a day, so that no schedule or backfill takes the sample for real data.
SAMPLE_PARTITION = "sample"
_SAMPLE = b"Water leaves the mill wheel by the tailrace.\nThen it joins the river again.\n"


def write_pipeline(workspace: Workspace, name: str) -> Path:
    taken = [*Settings.model_fields, *workspace.feeds.pipelines.names(), *workspace.settings.feeds]
    if problem := name_problem(name, taken):
        raise UsageError(problem)
    file = workspace.home / PIPELINES_FOLDER / f"{name}.py"
    if file.exists():
        raise UsageError(f"{file} is there already, and is left as it is. Choose another name.")
    function = name.replace("-", "_") + "_" * keyword.iskeyword(name)
    source = (
        (packaged("include") / "new_pipeline.py").read_text().replace("def my_pipeline", f"def {function}")
    )
    source = source.replace(', name="my_pipeline"', f', name="{name}"' if function != name else "")
    write_bytes(file, source.encode())
    folder = workspace.landing / name / SAMPLE_PARTITION
    if not list_files(folder):
        write_bytes(folder / "sample.txt", _SAMPLE)
    return file
