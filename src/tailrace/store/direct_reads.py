"""What the catalog says of a feed, read from a local disk, where that is quicker than opening the catalog."""

from __future__ import annotations

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError

from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import list_names
from tailrace.sdk.storage.stored import Damaged, Part, read_or_none
from tailrace.store.run_records import RunRecord, RunState, records_folder, settle
from tailrace.store.stored_feed import StoredFeed

log = logging.getLogger(__name__)


@contextmanager
def warning_if_unreadable() -> Iterator[None]:
    """One damaged file must not hide all the others."""
    try:
        yield
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ELOOP, errno.EISDIR):
            raise
        log.warning("%s", error)


class RunHead(Part):
    """All that a status needs of a run that has ended without failing. It is much quicker to read."""

    partition: str
    state: RunState
    started: float


def read_runs(workspace: Workspace, feed: str, is_chosen: Callable[[str], bool]) -> list[RunRecord | RunHead]:
    """The runs of the chosen partitions, newest first. Those that go on or have failed are in full."""
    folder, runs = records_folder(workspace, feed), list[RunRecord | RunHead]()
    for name in list_names(folder):
        if name.endswith(".json") and name[0] != "." and name.isprintable():
            with warning_if_unreadable():
                run = _read_run(f"{folder}/{name}")
                if run and is_chosen(run.partition):
                    runs.append(settle(workspace, run) if isinstance(run, RunRecord) else run)
    return sorted(runs, key=lambda run: run.started, reverse=True)


def _read_run(path: str) -> RunRecord | RunHead | None:
    if (content := read_or_none(path)) is None:
        return None
    with suppress(ValidationError):
        head = RunHead.model_validate_json(content)
        if head.state not in ("waiting", "running", "failed"):
            return head
    return RunRecord.from_json(content, path)


def read_partitions(stored: StoredFeed, is_chosen: Callable[[str], bool]) -> list[str]:
    """Reads the chosen partitions' ledgers and current manifests, and names those that this release can."""
    readable = []
    for name in stored.names:
        if name.isprintable() and is_chosen(name):
            with warning_if_unreadable():
                with suppress(Damaged):
                    stored.open(name, stored.ledger(name).current)
                readable.append(name)
    return readable
