"""Keeps task logs in the object store, where they outlive their worker.

Airflow's Amazon provider does the same, but would bring many packages that nothing else here needs.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG
from airflow.configuration import conf


@cache
def _client(pid: int) -> Any:
    """Not s3fs: tasks are forked from the process that uploads, and must not inherit its event loop."""
    import botocore.config
    import botocore.session

    config = botocore.config.Config(retries={"mode": "standard", "total_max_attempts": 6})
    return botocore.session.get_session().create_client("s3", config=config)


class StoredLogs:
    """Airflow's `RemoteLogIO`. Each upload is an object of its own.

    A task that defers writes one log on several workers, so one key for all would lose the earlier parts.
    """

    processors = ()

    def __init__(self, local_folder: str, url: str) -> None:
        self._local_folder = Path(local_folder)
        self._bucket, _, self._prefix = (url.removeprefix("s3://").rstrip("/") + "/").partition("/")

    def upload(self, path: os.PathLike[str] | str, ti: object = None) -> None:
        file = self._local_folder / path
        if not file.is_file():
            return
        key = f"{self._prefix}{file.relative_to(self._local_folder).as_posix()}.{secrets.token_hex(6)}"
        with file.open("rb") as body:
            _client(os.getpid()).put_object(Bucket=self._bucket, Key=key, Body=body)
        file.unlink()  # Or a worker's disk would fill, and the next upload repeat these lines.

    def stream(self, relative_path: str, ti: object = None) -> tuple[list[str], list[Iterator[str]]]:
        """The parts of a try's log, its triggers' included. Airflow merges them by time."""
        listing = _client(os.getpid()).get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=self._bucket, Prefix=self._prefix + relative_path)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return [f"s3://{self._bucket}/{key}" for key in keys], [self._lines(key) for key in keys]

    def read(self, relative_path: str, ti: object = None) -> tuple[list[str], list[str]]:
        sources, parts = self.stream(relative_path)
        return sources, ["\n".join(lines) for lines in parts]

    def _lines(self, key: str) -> Iterator[str]:
        with closing(_client(os.getpid()).get_object(Bucket=self._bucket, Key=key)["Body"]) as body:
            for line in body.iter_lines(1 << 16):
                yield line.decode(errors="replace")


# `logging_config_class` names the first, and Airflow looks for the second beside it.
LOGGING_CONFIG = DEFAULT_LOGGING_CONFIG
REMOTE_TASK_LOG = StoredLogs(conf.get("logging", "base_log_folder"), os.environ["TASK_LOGS_URL"])
