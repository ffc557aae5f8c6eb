"""The source that follows a Nextflow pipeline: the newest run in its launch folder, or one log."""

from __future__ import annotations

from tailrace.progress.follower import ROTATION, Follower
from tailrace.progress.nextflow.parser import NextflowParser
from tailrace.sdk.storage.locations import Location

LOG_NAME = ".nextflow.log"


class NextflowLog(Follower):
    """Follow the newest run in a launch folder or a log, also once Nextflow has rotated that log."""

    parser_type = NextflowParser

    @classmethod
    def logs_at(cls, path: Location) -> list[Location]:
        """Each Nextflow command renames the log to `.1`, and shifts older ones up to `.9`."""
        if path.is_dir():
            path = (path.parent if path.name == ".nextflow" else path) / LOG_NAME
        endings = [""] if ROTATION.search(path.name) else ["", *(f".{number}" for number in range(1, 10))]
        return [log for ending in endings if (log := path.with_name(path.name + ending)).is_file()]
