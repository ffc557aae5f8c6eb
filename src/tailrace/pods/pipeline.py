"""The pods pipeline: `check` reads and shapes each list, and `write` turns pieces of them into YAML."""

from __future__ import annotations

from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.inputs import is_list
from tailrace.sdk import Pipeline, Stage
from tailrace.sdk.contract import lazy

_STAGES = "tailrace.pods.stages"

PIPELINE = Pipeline(
    name="pods",
    description="Turn GPU cluster traces into Kubernetes manifests for a simulator, KWOK or a cluster.",
    version=1,
    options=PodsOptions,
    recognises=is_list,
    expects="pod lists or node lists (*.csv, *.tsv or *.parquet)",
    stages=[
        Stage("check", lazy(f"{_STAGES}.plan:plan_check"), lazy(f"{_STAGES}.check:check_lists")),
        Stage("write", lazy(f"{_STAGES}.plan:plan_write"), lazy(f"{_STAGES}.write:write_pieces")),
    ],
    finish=lazy(f"{_STAGES}.finish:finish"),
    report=lazy("tailrace.pods.report:report"),
    commands="tailrace.pods.cli:app",
)
