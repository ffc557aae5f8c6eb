"""Holds one partition of a real workspace against the model, through random actions and accidents.

After a kill or a race the model allows several states. What `history` then shows must be one of them.
"""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tailrace
from tailrace import TailraceError
from tailrace.config.workspace import Workspace
from tailrace.runner.housekeeping import find_leftovers
from tailrace.sdk.storage.locations import list_files
from tailrace.store import outbox
from tests import lines
from tests.core.conftest import DAY, Lab, publish
from tests.store.interruptions import interrupted_at, killed_at
from tests.store.model import MOST_ROWS, Day, lines_of

KEEP = 2
_NO_PROCESS = 2**22 + 1

_SELDOM = st.sampled_from([False, False, False, True])
#: Lines to deliver first, if any; whether it sets keep_blank; whether it is forced.
_RUNS = st.tuples(st.sampled_from([None, 10, 20, 30, 90, 96]), _SELDOM, _SELDOM)
ACTIONS = st.one_of(
    _RUNS.map(lambda arguments: ("run", *arguments)),
    st.sampled_from([("run", None, False, False), ("rollback", 0), ("rollback", 1)]),
    st.sampled_from([("approve",), ("reject",), ("clean",)]),
)
_POINTS = st.sampled_from(range(64))


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, published):
        """`published` gives that setting for a new workspace."""
        super().__init__()
        self.lab = Lab(Path(tempfile.mkdtemp()).resolve())
        self.home, self.published = self.lab.home, published(self.lab.home)
        lines.install(self.home)
        self.configure(days=7)
        self.root = Workspace(self.home).published / "lines"
        self.days, self.lines, self.slow_runs = {Day()}, None, []
        self.stored, self.damaged, self.lost_manifests = {}, set(), set()
        self.may_remove, self.rollbacks = True, 0

    def teardown(self):
        shutil.rmtree(self.home)

    def configure(self, days):
        self.keep_days = days
        self.lab.configure(
            f"published: {self.published}\nkeep_versions: {KEEP}\nkeep_replaced_days: {days}\n"
            f"checks: {{lines: [{{figure: lines, max: {MOST_ROWS}}}]}}\n"
        )

    def history(self):
        return self.lab.history()

    def events(self):
        """Play the sender, and return the versions that it tells of."""
        events = list(outbox.unsent(Workspace(self.home)))
        for event in events:
            event.note.unlink()
        return [event.change.version for event in events]

    # Each action gives what to call, and what the model makes of a state at once and after a delay.

    def run(self, deliver, keep_blank, force):
        if deliver not in (None, self.lines):
            self.lines = deliver
            self.lab.land(a="x\n" * deliver + "\n")
        request, options = (self.lines, keep_blank, force), {"keep_blank": True} if keep_blank else {}
        return (
            lambda: self.lab.run(options=options, force=force),
            lambda day: day.run(*request),
            lambda day: day.finish(*request),
        )

    def approve(self):
        return lambda: tailrace.approve("lines", DAY, home=self.home), Day.approve, None

    def reject(self):
        return lambda: tailrace.reject("lines", DAY, home=self.home), Day.reject, None

    def rollback(self, back):
        earlier = [version for version in self.stored.values() if version["state"] == "earlier"]
        if not earlier:
            return self.clean()
        target = earlier[back % len(earlier)]
        return (
            lambda: tailrace.rollback("lines", DAY, target["version"], home=self.home),
            lambda day: day if target["version"] in self.damaged else day.roll_back(target["rows_out"]),
            None,
        )

    def clean(self):
        return lambda: [one.remove() for one in find_leftovers(Workspace(self.home))], lambda day: day, None

    def plan(self, action):
        call, effect, late_effects = getattr(self, action[0])(*action[1:])

        def attempt():
            with suppress(TailraceError):  # The state tells whether it was right to refuse.
                call()

        return attempt, effect, late_effects or (lambda day: {day, effect(day)})

    @initialize(days=st.sampled_from([0, 0, 7]), deliveries=st.sampled_from([[10, 20], [10, 20, 30], [90]]))
    def start(self, days, deliveries):
        self.configure(days)
        for count in deliveries:
            self.act(("run", count, False, False))
            self.check()

    @rule(action=ACTIONS)
    def act(self, action):
        attempt, effect, _ = self.plan(action)
        attempt()
        self.days = set(map(effect, self.days))

    @precondition(lambda self: self.keep_days)
    @rule()
    def let_a_week_pass(self):
        self.configure(days=0)

    @rule(action=ACTIONS, point=_POINTS)
    def kill(self, action, point):
        attempt, effect, _ = self.plan(action)
        # A run's first 30 writes are to its work folder, and the other actions have about 14 in all.
        with killed_at(self.home, 30 + point if action[0] == "run" else 1 + point % 14):
            attempt()
        self.days |= set(map(effect, self.days))
        self.end_the_killed_process()

    def end_the_killed_process(self):
        alive = {run.record.id for run, _, _ in self.slow_runs}
        for file in (self.home / "state" / "runs").rglob("lines-*.json"):
            with suppress(ValueError):
                if (record := json.loads(file.read_bytes()))["id"] not in alive:
                    record["process"]["pid"] = _NO_PROCESS
                    file.write_text(json.dumps(record))

    @rule(action=ACTIONS, point=_POINTS, other=ACTIONS)
    def race(self, action, point, other):
        attempt, effect, late_effects = self.plan(action)
        is_interrupted = False

        def come_between():
            nonlocal is_interrupted
            is_interrupted = True
            self.days |= set(map(effect, self.days))
            self.check()
            self.act(other)
            self.check()

        with interrupted_at(
            self.home, 28 + point // 2 if action[0] == "run" else 1 + point % 5, come_between
        ):
            attempt()
        after = late_effects if is_interrupted else lambda day: {effect(day)}
        self.days = {later for day in self.days for later in after(day)}

    @precondition(lambda self: len(self.slow_runs) < 2)
    @rule(request=_RUNS)
    def begin_a_slow_run(self, request):
        _, keep_blank, force = request
        self.run(*request)
        after = {day: day.run(self.lines, keep_blank, force) for day in self.days}
        if force or all(new not in (old, old.without_held()) for old, new in after.items()):
            run = self.lab.begin(options={"keep_blank": True} if keep_blank else {}, force=force)
            self.slow_runs.append((run, (self.lines, keep_blank, force), self.rollbacks))

    @precondition(lambda self: self.slow_runs)
    @rule(which=st.sampled_from([0, -1]))
    def finish_a_slow_run(self, which):
        run, request, rollbacks = self.slow_runs.pop(which)
        try:
            publish(run)
        except TailraceError as error:
            run.fail(error)
        if request[0] != self.lines:
            return
        # Even a forced run must not undo a rollback that it did not know of.
        refusing = {
            day for day in self.days if rollbacks < self.rollbacks and day.is_pinned(request[0], False)
        }
        self.days = refusing | {later for day in self.days - refusing for later in day.finish(*request)}

    @rule(
        kind=st.sampled_from(["ledger", "ledger", "link", "manifest", "result", "other"]),
        number=st.integers(0, 7),
        is_lost=st.booleans(),
        action=ACTIONS,
    )
    def damage(self, kind, number, is_lost, action):
        """The action is the first command to meet the damage."""
        if not (files := self.files(kind)):
            return
        file = files[number % len(files)]
        if is_lost or file.name == "catalog.db" or (isinstance(file, Path) and file.is_symlink()):
            file.unlink()
        else:
            content = file.read_bytes()
            file.unlink()  # It may be a hard link to a slow run's work.
            file.write_bytes(content[: len(content) // 2])
        if version := self.stored.get(file.parent.name):
            self.damaged.add(file.parent.name)
            self.lost_manifests |= {file.parent.name} if kind == "manifest" else set()
            if version["state"] != "earlier":
                self.days = {replace(day, **{f"is_{version['state']}_damaged": True}) for day in self.days}
        # A run repairs the ledger before anything else, but only `clean` is sure to meet the damage.
        self.may_remove = not (kind in ("ledger", "link") and action[0] == "clean")
        self.act(action)

    def files(self, kind):
        folders = [self.root / ".versions" / DAY / name for name in self.stored]
        found = {
            "ledger": [self.root / ".ledgers" / f"{DAY}.json", self.root / ".versions" / DAY / "ledger.json"],
            "link": [self.root / DAY if isinstance(self.root, Path) else self.root / f"{DAY}.current.json"],
            "manifest": [folder / "manifest.json" for folder in folders],
            "result": [folder / name for folder in folders for name in ("lines.json", "report.html")],
            "other": [
                self.home / "catalog.db",
                *(file.path for name in ("work", "state") for file in list_files(self.home / name)[::3]),
            ],
        }
        return [file for file in found[kind] if file.exists()]

    @invariant()
    def check(self):
        before, self.stored = self.stored, {}
        with suppress(tailrace.InputError):  # Nothing is stored.
            self.stored = {version["version"]: version for version in self.history()}
        current, held = (self.the(state, self.stored) for state in ("current", "held"))
        visible = (current.get("rows_out"), bool(current.get("damaged")))
        visible += (held.get("rows_out"), bool(held.get("damaged")))
        allowed, self.days = self.days, {day for day in self.days if day.visible() == visible}
        assert self.days, f"the partition is {visible}, and the rules allow only {allowed}"
        assert {name for name, one in self.stored.items() if one["damaged"]} == self.damaged & {*self.stored}
        former = self.the("current", before)
        self.rollbacks += self.stored.get(former.get("version"), {}).get("rolled_back", False)
        self.check_readers(current, former)
        self.check_removal(before, current)
        self.may_remove = True

    @staticmethod
    def the(state, stored):
        [version] = [one for one in stored.values() if one["state"] == state] or [{}]
        return version

    def check_readers(self, current, before):
        events = self.events()
        if current.get("version") != before.get("version"):
            assert current["version"] in events, "a change has no event"
        if current and not current["damaged"]:
            link = self.root / DAY if isinstance(self.root, Path) else None
            pointer = None if link else json.loads((self.root / f"{DAY}.current.json").read_bytes())
            assert (link.resolve().name if link else pointer["version"]) == current["version"]
            folder = tailrace.path("lines", DAY, home=self.home)
            assert json.loads((folder / "lines.json").read_bytes()) == {"a.txt": current["rows_out"]}

    def check_removal(self, before, current):
        gone = [one for name, one in before.items() if name not in self.stored and one["state"] != "held"]
        for name in self.stored.keys() - self.damaged:
            assert (self.root / ".versions" / DAY / name / "lines.json").exists(), f"{name} lost its files"
        if not gone:
            return
        assert not self.keep_days, "a version went before its days were over"
        assert self.may_remove and not self.lost_manifests & {*before}, "a version went with no proof"
        assert current and not current["damaged"], "a version went although the current one is damaged"
        assert all(one["version"] < current["version"] for one in gone), "no later version is current"
        kept = [one for one in self.stored.values() if one["state"] != "held" and not one["damaged"]]
        rows = {one["rows_out"] for one in kept}
        for one in gone:
            if one["version"] in self.damaged or one["rolled_back"] or one["rows_out"] in rows:
                continue
            assert len(rows) >= KEEP, "a double or a damaged version took an intact one's place"
            if lines_of(one["rows_out"]) not in (self.lines, lines_of(current["rows_out"])):
                assert len(set(map(lines_of, rows))) > 1, "the last version of inputs that are gone went"


def hold_against_the_model(published, examples, steps, machine=StoreMachine):
    # Shrinking would take many minutes, and the steps that are printed are few enough to read.
    limits = settings(max_examples=examples, stateful_step_count=steps, phases=[Phase.generate])
    with patch.object(os, "fsync", lambda descriptor: None):  # No machine goes down here.
        run_state_machine_as_test(lambda: machine(published), settings=limits)
