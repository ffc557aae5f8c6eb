"""Find published datasets. With `testing`, this is the SDK's only way into a workspace."""

from tailrace.config.workspace import Workspace
from tailrace.sdk.partitions import as_day, check_partition
from tailrace.store.partition import list_current, open_dataset, require_current

__all__ = ["Workspace", "as_day", "check_partition", "list_current", "open_dataset", "require_current"]
