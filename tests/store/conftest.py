import itertools
import json
import shutil

import pytest
from fsspec import config

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.runner.housekeeping import find_leftovers
from tailrace.runner.publish import Held
from tests import lines
from tests.core.conftest import DAY, Lab


class OneDay(Lab):
    """A partition whose versions are told apart by their rows. One with over 50 is held."""

    def __init__(self, home):
        super().__init__(home)
        self.ledger = home / "published" / "lines" / ".ledgers" / f"{DAY}.json"
        self.copy = home / "published" / "lines" / ".versions" / DAY / "ledger.json"

    def configure(self, text, has_check=True):
        super().configure(text + ("checks: {lines: [{figure: lines, max: 50}]}\n" if has_check else ""))

    def land_rows(self, count):
        """With the option keep_blank, it has one row more."""
        self.land(a="x\n" * count + "\n")

    def deliver(self, *counts, **arguments):
        for count in counts:
            self.land_rows(count)
            self.run(**arguments)

    def hold(self, count, **arguments):
        with pytest.raises(Held):
            self.deliver(count, **arguments)

    def do(self, command, *arguments, **options):
        return getattr(tailrace, command)("lines", DAY, *arguments, home=self.home, **options)

    def clean(self, keep=None):
        for leftover in find_leftovers(Workspace(self.home), keep):
            leftover.remove()

    def rows(self):
        return json.loads((self.do("path") / "lines.json").read_bytes())["a.txt"]

    def stored(self):
        """The rows of each version that is on the disk, oldest first."""
        return [json.loads((folder / "lines.json").read_bytes())["a.txt"] for folder in self.versions()]

    def listed(self):
        return {version["rows_out"]: version["state"] for version in self.history()}

    def at_each_point(self):
        """A new copy of the workspace for the first write, the second, and so on."""
        for nth in itertools.count(1):
            yield OneDay(shutil.copytree(self.home, self.home.with_name(str(nth)), symlinks=True)), nth


@pytest.fixture
def day(tmp_path):
    day = OneDay(tmp_path / "home")
    lines.install(day.home)
    day.configure("")
    return day


@pytest.fixture
def plain_store(monkeypatch):
    """Gives a workspace's `published` setting for an object store with no conditional writes."""
    for protocol in ("local", "file"):
        monkeypatch.setitem(config.conf, protocol, {"auto_mkdir": True})
    return lambda home: f"local://{home}/published"
