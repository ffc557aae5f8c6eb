"""The dispatcher's rules, under a scheduler of the simplest kind. The end-to-end tests use Airflow."""

import random
from contextlib import suppress

import pytest

import tailrace
from tailrace import TailraceError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import automatic_request, plan_backfill
from tailrace.runner import backfills
from tailrace.runner.advance import Wait, drive
from tailrace.runner.dispatch import AT_ONCE, ActiveRun, dispatch
from tailrace.runner.run import Run, new_record
from tailrace.runner.upkeep import queue_late_partitions
from tailrace.store.pending_runs import mark_run, read_pending
from tests import lines

MAX_CHANGE = "checks: {lines: [{figure: lines, max_change: 0.5}]}\n"
CHAIN = (
    "feeds: {counted: {pipeline: lines, after: shout}, weekly: {pipeline: lines, after: shout, period: week}}"
)


class Scheduler:
    """Takes its runs one step at a time, in an order that a seed decides."""

    def __init__(self, lab, seed=0):
        self.lab, self.random = lab, random.Random(seed)
        self.active, self.started, self.events, self.reports, self.paused = {}, [], [], [], set()

    @property
    def workspace(self):
        return Workspace(self.lab.home)

    def active_runs(self):
        found = {}
        for (feed, name), run in self.active.items():
            found.setdefault(feed, {})[name] = ActiveRun(run.record.partition)
        return found

    def why_blocked(self, feed):
        return "it is paused" if feed in self.paused else None

    def name_for(self, run):
        return f"{run.partition} {run.token}"

    def start(self, feed, pending):
        if (feed, pending.run) in self.started:
            return False
        record = new_record(feed, pending.partition, dag_id=feed, dag_run_id=pending.run)
        run = self.active[feed, pending.run] = Run(self.workspace, record)
        run.request = automatic_request(pending.partition, pending.choices)
        self.started.append((feed, pending.run))
        return True

    def send_event(self, feed, description):
        self.events.append((feed, description["partition"], description["action"]))
        return True

    def report(self, backfill):
        self.reports.append(backfill.counts)

    def step(self, key):
        run = self.active[key]
        try:
            if mark_run(run.workspace, run.record, "begun") and isinstance(drive(run), Wait):
                return
        except TailraceError as error:
            run.fail(error)
        del self.active[key]

    def finish(self):
        for _ in range(500):
            if not dispatch(self.workspace, self) and not self.active:
                return
            for key in self.random.sample(list(self.active), len(self.active)):
                self.step(key)
        pytest.fail("the runs do not end")

    def backfill(self, feed, *span, **choices):
        return backfills.start_backfill(self.workspace, plan_backfill(self.workspace, feed, *span, **choices))

    def outcome(self, record):
        return {(day.feed, day.partition): day.state for day in backfills.follow(self.workspace, record).days}

    def runs_of(self, feed):
        return [name.split()[0] for its_feed, name in self.started if its_feed == feed]


def day(number):
    return f"2026-01-{number:02}"


def configure(lab, text=""):
    lines.install(lab.home, "shout", lines.SHOUT)
    lab.configure(f"quiet_seconds: 0\n{text}")
    return Scheduler(lab)


def land_shout(lab, numbers, text="x"):
    for number in numbers:
        (lab.home / "landing" / "shout" / day(number)).mkdir(parents=True, exist_ok=True)
        (lab.home / "landing" / "shout" / day(number) / "a.txt").write_text(f"{text} {number}\n")


def versions(lab):
    return {(s["feed"], s["partition"]): s["version"] for s in tailrace.status(home=lab.home)}


@pytest.mark.parametrize("seed", range(2))
def test_a_backfill_with_gaps_ends_with_the_verdicts_of_running_its_days_one_by_one(lab, seed):
    scheduler, sizes = (
        configure(lab, MAX_CHANGE),
        {1: 10, 2: 10, 3: 30, 5: 11, 6: 2, 9: 14, 10: 17, 11: 16, 12: 9},
    )
    scheduler.random.seed(seed)
    for number, size in sizes.items():
        lab.land(day(number), a="x\n" * size, b="y\n")
    record = scheduler.backfill("lines")

    dispatch(scheduler.workspace, scheduler)
    assert scheduler.runs_of("lines") == [day(number) for number in sizes][:AT_ONCE]
    scheduler.finish()

    held = [partition for (_, partition), state in scheduler.outcome(record).items() if state == "held"]
    assert held == [day(3), day(6), day(10)]
    assert scheduler.reports == [{"done": 6, "held": 3}] and len(scheduler.started) == 9
    assert sorted(partition for _, partition, _ in scheduler.events) == [day(n) for n in (1, 2, 5, 9, 11, 12)]


def test_a_backfill_runs_each_reader_and_roll_up_once_and_undo_recomputes_nothing(lab):
    scheduler = configure(lab, CHAIN)
    land_shout(lab, range(5, 12))
    scheduler.backfill("shout")
    scheduler.finish()
    assert (scheduler.runs_of("weekly"), len(scheduler.runs_of("counted"))) == (["2026-W02"], 7)
    before = versions(lab)

    land_shout(lab, (6, 7, 12), "fixed")
    record = scheduler.backfill("shout")
    scheduler.finish()
    assert scheduler.outcome(record)["weekly", "2026-W03"] == "held"
    changed = {key for key, version in versions(lab).items() if before.get(key) != version}
    assert changed == {
        ("weekly", "2026-W02"),
        *((f, day(n)) for f in ("shout", "counted") for n in (6, 7, 12)),
    }
    scheduler.started.clear()

    undone = tailrace.backfill("shout", undo=True, home=lab.home)
    scheduler.finish()

    assert {one["state"] for one in undone} == {"done"} and scheduler.started == []
    assert {key: version for key, version in versions(lab).items() if version} == {
        k: v for k, v in before.items() if v
    }
    assert tailrace.backfill("shout", dry_run=True, home=lab.home) == []


def test_cancelling_stops_every_day_that_has_not_begun_and_leaves_another_backfill_whole(lab):
    scheduler = configure(lab)
    land_shout(lab, range(1, 13))
    first, second = scheduler.backfill("shout"), scheduler.backfill("shout", day(7), day(10))
    dispatch(scheduler.workspace, scheduler)
    scheduler.step(scheduler.started[0])
    with pytest.raises(UsageError, match="still going on"):
        tailrace.backfill("shout", undo=True, home=lab.home)

    backfills.cancel_backfill(scheduler.workspace, first)
    scheduler.finish()

    assert list(scheduler.outcome(first).values()) == ["done", *["cancelled"] * 11]
    assert set(scheduler.outcome(second).values()) == {"done"}
    published = [partition for (feed, partition), version in versions(lab).items() if version]
    assert published == [day(number) for number in (1, 7, 8, 9, 10)]
    assert read_pending(scheduler.workspace, "shout") == []


def test_a_late_partition_goes_ahead_of_a_backfill(lab):
    scheduler = configure(lab)
    land_shout(lab, range(1, 13))
    scheduler.backfill("shout")
    queue_late_partitions(scheduler.workspace, scheduler.workspace.feed("shout"))
    land_shout(lab, [20])

    assert queue_late_partitions(scheduler.workspace, scheduler.workspace.feed("shout")) == [day(20)]
    dispatch(scheduler.workspace, scheduler)

    assert scheduler.runs_of("shout") == [*map(day, range(1, 9)), day(20)]


def test_a_run_that_was_marked_just_before_a_kill_is_started_afterwards(lab):
    scheduler = configure(lab)
    record, start = scheduler.backfill("lines"), scheduler.start
    scheduler.start = lambda feed, run: pytest.exit("killed")
    with suppress(pytest.exit.Exception):
        dispatch(scheduler.workspace, scheduler)

    scheduler.start = start
    scheduler.finish()

    assert set(scheduler.outcome(record).values()) == {"done"}


def test_an_event_is_kept_until_it_has_been_sent(lab):
    scheduler = configure(lab)
    lab.run()
    scheduler.send_event, send = lambda feed, description: False, scheduler.send_event
    scheduler.finish()

    scheduler.send_event = send
    scheduler.finish()
    scheduler.finish()

    assert scheduler.events == [("lines", day(5), "published")]


def test_a_day_of_a_paused_feed_says_why_it_waits(lab):
    scheduler = configure(lab)
    scheduler.paused.add("lines")
    record = scheduler.backfill("lines")

    scheduler.finish()

    (waiting,) = backfills.follow(scheduler.workspace, record).days
    assert (waiting.state, waiting.detail) == ("queued", "it cannot start, as it is paused.")


def test_a_check_that_cannot_be_made_holds_the_day_and_is_made_by_itself_later(lab):
    scheduler = configure(lab, MAX_CHANGE)
    (lab.home / "airflow").mkdir()
    lab.land(day(4), a="x\ny\nz\n")
    scheduler.backfill("lines", day(4), day(4))

    with pytest.raises(TailraceError, match=f"is held: lines was not checked: lines {day(4)} is queued"):
        lab.run()
    (held,) = lab.versions()
    scheduler.finish()

    assert lab.published().resolve() == held and lab.warnings() == []


def test_a_late_day_makes_again_only_the_windows_that_read_it(lab):
    scheduler = configure(lab, "feeds: {recent: {pipeline: lines, after: shout, window: 3}}")
    land_shout(lab, range(1, 8))
    scheduler.backfill("shout")
    scheduler.finish()
    scheduler.started.clear()

    land_shout(lab, [3], "late")
    tailrace.run("shout", day(3), home=lab.home)
    scheduler.finish()

    assert scheduler.runs_of("recent") == [day(3), day(4), day(5)]


def test_a_roll_up_is_not_started_before_its_sources_or_its_deadline(lab):
    scheduler = configure(lab, "wait_minutes: 1e7\n" + CHAIN)
    land_shout(lab, range(5, 12))
    for number in range(5, 11):
        tailrace.run("shout", day(number), home=lab.home)
    scheduler.finish()
    assert scheduler.runs_of("weekly") == []

    tailrace.run("shout", day(11), home=lab.home)
    scheduler.finish()

    assert scheduler.runs_of("weekly") == ["2026-W02"] and read_pending(scheduler.workspace, "weekly") == []


COMPARED = f"""{lines.LINES}
from dataclasses import replace
from tailrace.sdk.contract import Check, Verdict
PIPELINE = replace(PIPELINE, check=Check("size", lambda options, folder, before: Verdict("alike")))
"""


def test_a_held_day_of_a_pipeline_that_compares_days_runs_once(lab):
    scheduler = configure(lab, "checks: {lines: [{figure: lines, min: 2}]}")
    lines.install(lab.home, source=COMPARED)
    lab.land(day(6), a="one line, as long as the day before\n")
    scheduler.backfill("lines")

    scheduler.finish()

    assert scheduler.runs_of("lines") == [day(5), day(6)]
    assert lab.states() == {day(5): "published", day(6): "held"}


def test_checks_that_cannot_be_made_again_are_not_asked_for_over_and_over(lab):
    lab.run()
    scheduler = configure(lab, "checks: {lines: [{figure: misspelt, max_change: 1}]}")
    scheduler.backfill("lines")

    scheduler.finish()

    assert scheduler.runs_of("lines") == [day(5)] and lab.states() == {day(5): "failed"}
