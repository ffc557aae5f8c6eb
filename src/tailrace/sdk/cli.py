"""Build a pipeline's own commands."""

from tailrace.core.report.page import write_report
from tailrace.core.terminal import (
    Home,
    ReportFile,
    command_group,
    conclude,
    print_rows,
    progress_bar,
    say,
    show_log,
    with_options,
    without_imports,
)

__all__ = [
    "Home",
    "ReportFile",
    "command_group",
    "conclude",
    "print_rows",
    "progress_bar",
    "say",
    "show_log",
    "with_options",
    "without_imports",
    "write_report",
]
