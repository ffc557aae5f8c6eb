"""A workspace: its settings, and where its parts are."""

from __future__ import annotations

import getpass
import json
import os
import re
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from tailrace.config.feed import Feed
from tailrace.config.feeds import Feeds
from tailrace.config.settings import SETTINGS_FILE
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.registry import PIPELINES_FOLDER, SetupProblem
from tailrace.sdk.storage.locations import Location, PathLike, absolute, is_url, locate

#: The variable in which `tailrace up` hands the roots of `--allow` to its Airflow.
ALLOWED_BY_FLAG = "_TAILRACE_UP_ALLOW"
DEFAULT_HOME = "tailrace-home"
#: A path that needs no expanding or normalising, as most in a manifest are.
_PLAIN_RELATIVE = re.compile(r"\w[^/:]*(/[^./][^/]*)*")
_OUR_STATE_FOLDERS = ("runs", "announcements", "expected", "backfills")


def find_home(home: str | os.PathLike[str] | None = None) -> Path:
    text = os.fspath(home or os.environ.get("TAILRACE_HOME") or DEFAULT_HOME)
    if is_url(text):
        raise UsageError(f"{text}: the workspace is a local folder. Set landing, work or published to a URL.")
    return Path(text).expanduser().resolve()


class Workspace:
    """Reads the settings and creates nothing. `home` defaults to $TAILRACE_HOME, then ./tailrace-home."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = find_home(home)
        self.feeds = Feeds(self.home)
        self.settings = self.feeds.settings
        self.landing = self.resolve(self.settings.landing)
        self.work = self.resolve(self.settings.work)
        self.published = self.resolve(self.settings.published)
        self.cache = self.resolve(self.settings.cache)
        self.state = self.resolve(self.settings.state)
        self.airflow_home = self.home / "airflow"

    def feed(self, name: str) -> Feed:
        return self.feeds.require(name)

    @property
    def problems(self) -> list[SetupProblem]:
        return self.feeds.problems

    @property
    def has_airflow(self) -> bool:
        """Whether an Airflow is known to serve this workspace."""
        return bool(self.settings.airflow_url) or self.airflow_home.is_dir()

    def state_of(self, feed: str) -> Location:
        """A feed's own folder under `state/`."""
        return self.state / (f"{feed}.feed" if feed in _OUR_STATE_FOLDERS else feed)

    def own_state(self, name: str) -> Location:
        """One of Tailrace's folders under `state/`. No feed has a dot in its name, so none can take it."""
        return self.state / f"{name}.tailrace"

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.settings.timezone)).date()

    def resolve(self, path: PathLike) -> Location:
        """The location of a path from the settings or a manifest."""
        if isinstance(path, str) and _PLAIN_RELATIVE.fullmatch(path):
            return self.home / path
        return absolute(locate(path, self.home))

    def portable(self, location: Location) -> str:
        """The opposite of `resolve`: relative inside the workspace, so that it can be moved."""
        text = str(location)  # As text, since this is done for each of many thousands of files.
        return "." if text == str(self.home) else text.removeprefix(f"{self.home}/")

    def is_landed(self, location: Location) -> bool:
        return f"{location}/".startswith(f"{self.landing}".rstrip("/") + "/")

    def allowed(self, typed: str) -> Location:
        """The location of a path typed into a trigger form, if it lies where a form may read."""
        if "\0" not in typed and "::" not in typed and self._is_allowed(typed):
            return self.resolve(typed)
        raise UsageError(
            f"{shown(typed, 300)} is outside the workspace's data and the allowed roots. An administrator can"
            f" allow its folder with `tailrace up --allow DIR`, or under allowed_roots in {SETTINGS_FILE}."
        )

    def _is_allowed(self, typed: str) -> bool:
        by_flag = json.loads(os.environ.get(ALLOWED_BY_FLAG, "[]"))
        extra = [self.resolve(root) for root in [*self.settings.allowed_roots, *by_flag]]
        roots = [self.home, self.landing, self.published, *extra]
        if is_url(typed):
            # Judged as text, since opening a URL may already contact its host.
            url = typed.rstrip("/") + "/"
            return ".." not in url.split("/") and any(url.startswith(f"{r}".rstrip("/") + "/") for r in roots)
        path = Path(str(self.resolve(typed)))
        if self.is_landed(path):
            return True  # Links in landing are the administrator's.
        real = path.resolve()
        private = [
            self.airflow_home,
            self.home / SETTINGS_FILE,
            self.home / self.settings.catalog,
            self.home / PIPELINES_FOLDER,
        ]
        if any(real.is_relative_to(p.resolve()) or p.resolve().is_relative_to(real) for p in private):
            return False
        return any(isinstance(root, Path) and real.is_relative_to(root.resolve()) for root in roots)


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def open_workspace(home: str | os.PathLike[str] | None) -> Workspace:
    """A workspace that must exist already."""
    workspace = Workspace(home)
    if not workspace.home.is_dir():
        raise UsageError(f"{workspace.home}: no workspace here. Name one with --home or TAILRACE_HOME.")
    return workspace
