"""The source that follows a makeflow log."""

from __future__ import annotations

from tailrace.progress.follower import Follower
from tailrace.progress.makeflow.parser import LOG_ENDING, MakeflowParser
from tailrace.progress.snapshot import first_few
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, list_names


class MakeflowLog(Follower):
    """Follow a makeflow log, or the folder that holds it."""

    parser_type = MakeflowParser

    @classmethod
    def logs_at(cls, path: Location) -> list[Location]:
        if path.is_file():
            return [path]
        if not path.exists():
            return []
        names = logs_in(path) if path.is_dir() else []
        if not names:
            raise InputError(path, f"expected a log file, not a folder with no *{LOG_ENDING} or a pipe.")
        if len(names) > 1:
            # Each is a workflow of its own, so the result of one must not pass for that of all.
            raise InputError(path, f"holds several makeflow logs: {first_few(names)}. Name those to follow.")
        return [path / names[0]]


def logs_in(folder: Location) -> list[str]:
    return [name for name in list_names(folder) if name.endswith(LOG_ENDING)]
