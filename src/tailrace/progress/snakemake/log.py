"""The source that follows a Snakemake workflow: the newest run in its folder, or one log."""

from __future__ import annotations

from tailrace.progress.follower import Follower
from tailrace.progress.snakemake.parser import LOG_ENDING, SnakemakeParser
from tailrace.sdk.storage.locations import Location, list_names


class SnakemakeLog(Follower):
    """Follow one log, or the newest run in a workflow's folder and then each run that starts after it."""

    parser_type = SnakemakeParser

    @classmethod
    def logs_at(cls, path: Location) -> list[Location]:
        """`path` is the workflow's folder, its `.snakemake`, the folder of logs, or a log."""
        if path.is_file():
            return [path]
        if path.parts[-2:] == (".snakemake", "log"):
            folder = path
        else:
            folder = path / "log" if path.name == ".snakemake" else path / ".snakemake" / "log"
        return [folder / name for name in reversed(list_names(folder)) if name.endswith(LOG_ENDING)]
