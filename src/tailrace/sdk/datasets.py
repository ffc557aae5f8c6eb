"""Find published datasets."""

from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.publishing import list_current, open_dataset, require_current
from tailrace.sdk.partitions import as_day, check_partition

__all__ = ["Workspace", "as_day", "check_partition", "list_current", "open_dataset", "require_current"]
