"""A partition that is about to have a version held, approved or rolled back, on any storage."""

import json
from contextlib import suppress

import pytest

import tailrace
from tailrace.runner.publish import Held
from tests import lines
from tests.core.conftest import DAY

COMMANDS = {
    "hold": ["run", "lines", "--partition", DAY],
    "approve": ["approve", "lines", DAY],
    "rollback": ["rollback", "lines", DAY],
}
#: The rows of the current version after each. Before, it has two.
_ROWS_AFTER = {"hold": 2, "approve": 99, "rollback": 1}


class Scene:
    def __init__(self, home, land, action):
        self.home, self.action = home, action
        lines.install(home)
        with (home / "tailrace.yaml").open("a") as settings:
            settings.write("checks: {lines: [{figure: lines, max: 50}]}\n")
        for rows in (1, 2):
            land("x\n" * rows)
            tailrace.run("lines", DAY, home=home)
        if action != "rollback":
            land("x\n" * 99)
        if action == "approve":
            with pytest.raises(Held):
                tailrace.run("lines", DAY, home=home)

    def act(self):
        with suppress(Held):
            getattr(tailrace, COMMANDS[self.action][0])("lines", DAY, home=self.home)

    def current_rows(self):
        folder = tailrace.path("lines", DAY, home=self.home)
        tailrace.verify(folder)
        return json.loads((folder / "lines.json").read_bytes())["a.txt"]

    def check_recovers(self):
        """The change was made whole or not at all, it can be made again, and it is then recorded once."""
        assert self.current_rows() in (2, _ROWS_AFTER[self.action])
        if self.current_rows() == 2:
            self.act()
        with suppress(Held):
            tailrace.run("lines", DAY, home=self.home)
        assert self.current_rows() == _ROWS_AFTER[self.action]
        versions = tailrace.history("lines", DAY, home=self.home)
        actions = [change["action"] for version in versions for change in version["changes"]]
        assert [version["state"] for version in versions].count("held") == (self.action == "hold")
        assert len(actions) - actions.count("published") == (self.action != "hold")
