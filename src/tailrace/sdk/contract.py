"""The rest of the pipeline contract: its types, direct runs, lazy imports and the wording of messages."""

from tailrace import __version__
from tailrace.core.compute.meter import Meter
from tailrace.core.contract.direct import (
    as_locations,
    direct_job,
    find_inputs,
    run_direct,
    run_stages,
    unread_warning,
)
from tailrace.core.contract.options import Model, unknown_key
from tailrace.core.contract.pipeline import Check, InputFile, Json, Results, Verdict
from tailrace.core.contract.shards import share_out
from tailrace.core.contract.summary import (
    Section,
    counted,
    figure_heading,
    format_figure,
    format_value,
    label,
)
from tailrace.core.errors import InputErrors, one_line, printable, shown
from tailrace.core.lazy import import_extra, lazy, lazy_exports
from tailrace.core.notices import collecting_warnings, warn_about

__all__ = [
    "Check",
    "InputErrors",
    "InputFile",
    "Json",
    "Meter",
    "Model",
    "Results",
    "Section",
    "Verdict",
    "__version__",
    "as_locations",
    "collecting_warnings",
    "counted",
    "direct_job",
    "figure_heading",
    "find_inputs",
    "format_figure",
    "format_value",
    "import_extra",
    "label",
    "lazy",
    "lazy_exports",
    "one_line",
    "printable",
    "run_direct",
    "run_stages",
    "share_out",
    "shown",
    "unknown_key",
    "unread_warning",
    "warn_about",
]
