"""The pods pipeline: `check` reads and shapes each list, and `write` turns pieces of them into YAML."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tailrace.pods.doubts import KINDS
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.file_names import EXPECTED, STORED_SUFFIX, is_list, is_stored_list
from tailrace.pods.table_files import find_table
from tailrace.sdk import Pipeline, Stage
from tailrace.sdk.lazy import lazy

_STAGES = "tailrace.pods.stages"
#: A column map, a policy file, or an earlier result.
_SIDE_FILES = (".yaml", ".yml", ".py", "manifest.json", "report.html", "simulation.json", "replay.json")

_CONVERSION = Pipeline(
    name="pods",
    description="Turn GPU cluster traces into Kubernetes manifests for a simulator, KWOK or a cluster.",
    version=2,
    options=PodsOptions,
    recognises=is_list,
    is_side_file=lambda name: name.endswith(_SIDE_FILES),
    expects=EXPECTED,
    stages=[
        Stage("check", lazy(f"{_STAGES}.plan:plan_check"), lazy(f"{_STAGES}.check:check_lists"), weight=2),
        Stage("write", lazy(f"{_STAGES}.plan:plan_write"), lazy(f"{_STAGES}.write:write_pieces")),
    ],
    finish=lazy(f"{_STAGES}.finish:finish"),
    report=lazy("tailrace.pods.report:report"),
    tables={name: partial(find_table, name) for name in ("pods", "nodes", "simulation")},
    doubts=KINDS,
    # pyarrow imports pandas, if it can, at the first Python value. That takes as long as 100,000 pods do.
    unneeded_imports=["pandas"],
    commands="tailrace.pods.cli:app",
)
#: The same stages, reading the rows that the sources have stored.
_ROLLUP = replace(
    _CONVERSION,
    recognises=is_stored_list,
    is_side_file=lambda name: True,
    expects=f"the *{STORED_SUFFIX} files of a pods dataset. If it has none, run its partition again",
    stages=[
        replace(_CONVERSION.stages[0], plan=lazy(f"{_STAGES}.plan:plan_rollup")),
        *_CONVERSION.stages[1:],
    ],
)
PIPELINE = replace(_CONVERSION, rollup=_ROLLUP)
