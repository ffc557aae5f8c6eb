"""All that a pipeline needs. `docs/sdk.md` is its manual.

The names here, and `tailrace.sdk.testing`, keep working in later releases. Those in the other modules of
this package may change between releases.
"""

from typing import TYPE_CHECKING

from tailrace.sdk.errors import InputError, TailraceError, TransientError, UsageError
from tailrace.sdk.lazy import lazy_exports

if TYPE_CHECKING:
    from tailrace.sdk.contract import Job, Pipeline, Stage
    from tailrace.sdk.doubts import Doubt
    from tailrace.sdk.file_pipeline import per_file
    from tailrace.sdk.limits import Limit
    from tailrace.sdk.options import Options, TextOptions, option
    from tailrace.sdk.storage.atomic import atomic_write, write_json
    from tailrace.sdk.storage.locations import local_copy
    from tailrace.sdk.summary import Chart, Summary, Table
    from tailrace.sdk.text import read_text

__all__ = [
    "Chart",
    "Doubt",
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

_HOMES = {
    "contract": ["Job", "Pipeline", "Stage"],
    "doubts": ["Doubt"],
    "file_pipeline": ["per_file"],
    "limits": ["Limit"],
    "options": ["Options", "TextOptions", "option"],
    "storage.atomic": ["atomic_write", "write_json"],
    "storage.locations": ["local_copy"],
    "summary": ["Chart", "Summary", "Table"],
    "text": ["read_text"],
}


def __getattr__(name: str) -> object:
    # Every command imports this package for its errors, and few of them need pydantic.
    home = next((home for home, names in _HOMES.items() if name in names), "contract")
    return lazy_exports(f"{__name__}.{home}", _HOMES[home])(name)
