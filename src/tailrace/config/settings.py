"""A workspace's settings, from `tailrace.yaml` and the environment."""

from __future__ import annotations

import difflib
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator

from tailrace.sdk.errors import UsageError
from tailrace.sdk.lazy import lazy
from tailrace.sdk.options import Model, option, unknown_key
from tailrace.sdk.registry import BUILT_IN, PIPELINES_FOLDER
from tailrace.sdk.resources import parse_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.yaml_files import read_mapping

SETTINGS_FILE = "tailrace.yaml"
_PREFIX = "TAILRACE_"


class Settings(Model):
    landing: str = option("landing", "Where files are dropped. Like the next four, a path or a URL.")
    work: str = option("work", "Files between stages, and progress.")
    published: str = option("published", "The datasets.")
    cache: str = option("cache", "Files that can be made again, such as aligner indexes.")
    state: str = option("state", "Files that cannot: trace ids and run records.")
    catalog: str = option("catalog.db", "A SQLite file, or a SQLAlchemy URL for PostgreSQL.", repr=False)
    feeds: dict[str, Any] = option({}, "The [feeds](feeds.md), by name.")
    checks: dict[str, Any] = option({}, "Each feed's list of [checks](checks.md).")
    keep_versions: int = option(2, "Versions of a dataset to keep, the current one included.", ge=2)
    keep_replaced_days: float = option(
        7, "How long a replaced version stays, whatever `keep_versions` says.", ge=0
    )
    keep_runs: int = option(20, "Records of past runs to keep for each partition.", ge=1)
    keep_failed_work_days: float = option(
        7, "How long upkeep leaves a failed run's work to be resumed.", ge=0
    )
    keep_logs_days: float = option(30, "How long the local Airflow's task logs are kept.", ge=0)
    max_server_log: str = option(
        "100M", "The size at which the log of a local Airflow component is cut short."
    )
    max_cache: str = option("100G", "The size of the cache, beyond which its least recently used files go.")
    allowed_roots: list[str] = option([], "Folders and URLs, outside the workspace, that a form may name.")
    timezone: str = option("UTC", "The time zone in which periods start and end.")
    quiet_seconds: float = option(
        10, "A DAG run waits until no landing file has changed for this long.", ge=0
    )
    require_success: bool = option(False, "Whether a run also needs a `_SUCCESS` file in its folder.")
    pick_up_named_folders: bool = option(
        False, "Whether a landing folder that is not named for a day starts a run by itself."
    )
    wait_minutes: float = option(360, "How long a run waits for files, sources or earlier days.", gt=0)
    retries: int = option(3, "How often Airflow retries a task after a temporary error.", ge=0)
    retry_seconds: float = option(20, "The first pause between tries. Each next one is twice as long.", gt=0)
    one_task_below: str = option("32M", "A backfilled day with less input runs all its stages in one task.")
    queues: dict[str, str] = option({}, "The Celery queue for each feed's tasks, such as `genomics: gpu`.")
    pools: dict[str, str] = option({}, "The Airflow pool for each feed's shards.")
    executor_config: dict[str, dict[str, Any]] = option(
        {}, "Airflow's `executor_config` for the shards of a `feed`, or of one `feed.stage`."
    )
    shards_per_worker: int = option(
        1, "Shards that share one worker's threads and memory in a DAG run.", ge=1
    )
    s3_connection: str | None = option(None, "The Airflow connection that holds S3's address and keys.")
    upkeep_cron: str = option(
        "30 * * * *", "When upkeep runs. At half past, scheduled runs have had time to start."
    )
    upkeep_days: int = option(3, "For how many recent days upkeep also fetches and repairs.", ge=0)
    max_days_without_data: dict[str, int] = option(
        {}, "`tailrace_upkeep` fails when a feed has had no data for longer, such as `words: 2`."
    )
    notifiers: dict[str, dict[str, Any] | None] = option(
        {},
        "Airflow notifiers that send alerts: each class's import path, with its arguments.",
        repr=False,
    )
    airflow_url: str | None = option(None, "Airflow's address, for backfills. Default: the local one.")
    airflow_username: str = option("admin", "The login for `airflow_url`.")
    airflow_password: str | None = option(None, "Its password. Best set in the environment.", repr=False)

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Zurich") from None
        return name

    @field_validator("upkeep_cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        if not lazy("croniter:croniter.is_valid")(cron):
            raise ValueError(f"{cron!r} is not a cron expression such as '30 */6 * * *'")
        return cron

    @field_validator("one_task_below", "max_cache", "max_server_log")
    @classmethod
    def _is_size(cls, size: str) -> str:
        size_in_bytes(size)
        return size


@dataclass(frozen=True)
class Layer:
    """Values from one source. Relative paths among them start at `base`."""

    values: dict[str, Any]
    source: str
    base: Location


def size_in_bytes(setting: str) -> int:
    return 0 if setting == "0" else parse_size(setting)


def is_set(value: Any) -> bool:
    """An empty value inherits."""
    return value not in (None, "", [], {})


def read_settings(home: Path) -> tuple[Settings, dict[str, list[Layer]]]:
    """The settings, and the layers of options under every other key, earliest first.

    `Feeds` checks those keys.
    """
    file = home / SETTINGS_FILE
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    layers: dict[str, list[Layer]] = defaultdict(list)
    from_file = [Layer(read_mapping(file), str(file), home)] if file.exists() else []
    for layer in from_file + _from_environment(home):
        for key, value in layer.values.items():
            if key in Settings.model_fields:
                if is_set(value):
                    values[key], sources[key] = value, layer.source
            elif isinstance(value, dict) or not is_set(value):
                layers[key].append(Layer(value or {}, layer.source, home))
            elif key in BUILT_IN or (home / PIPELINES_FOLDER / f"{key}.py").exists():
                raise UsageError(f"{layer.source}: put the options of {key} below it, as `name: value`.")
            else:
                raise UsageError(f"{layer.source}: {unknown_key(key, [*Settings.model_fields, *BUILT_IN])}")
    return Settings.parse(values, sources), dict(layers)


def _from_environment(home: Path) -> list[Layer]:
    """`TAILRACE_TIMEZONE` is a setting, and `TAILRACE_WORDS__DOC_COLUMN` a pipeline's option."""
    layers = []
    for name, value in sorted(os.environ.items()):
        if not name.startswith(_PREFIX):
            continue
        key, _, option_name = name.removeprefix(_PREFIX).lower().partition("__")
        # Other programs use the prefix too (Kubernetes sets TAILRACE_PORT), so only near misses are errors.
        near_misses = difflib.get_close_matches(
            key, Settings.model_fields.keys() - {"feeds", "checks"}, cutoff=0.8
        )
        if option_name or near_misses or key in Settings.model_fields:
            layers.append(Layer({key: {option_name: value} if option_name else value}, f"${name}", home))
    return layers
