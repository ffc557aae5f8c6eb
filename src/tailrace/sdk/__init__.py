"""All that a pipeline needs. `docs/sdk.md` is its manual.

The names here, and `tailrace.sdk.testing`, keep working in later releases. Those in the other modules of
this package may change between releases.
"""

from tailrace.core.contract.limits import Limit
from tailrace.core.contract.options import Options, TextOptions, option
from tailrace.core.contract.per_file import per_file
from tailrace.core.contract.pipeline import Job, Pipeline, Stage
from tailrace.core.contract.summary import Chart, Summary, Table
from tailrace.core.errors import InputError, TailraceError, TransientError, UsageError
from tailrace.core.reading.text import read_text
from tailrace.core.storage.atomic import atomic_write, write_json
from tailrace.core.storage.locations import local_copy

__all__ = [
    "Chart",
    "InputError",
    "Job",
    "Limit",
    "Options",
    "Pipeline",
    "Stage",
    "Summary",
    "Table",
    "TailraceError",
    "TextOptions",
    "TransientError",
    "UsageError",
    "atomic_write",
    "local_copy",
    "option",
    "per_file",
    "read_text",
    "write_json",
]
