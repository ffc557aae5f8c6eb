"""A backfill with gaps, a chain and a `max_change`, and the verdicts of running its days one by one."""

import json
import os
import random
import statistics
import time
from datetime import date, timedelta

#: Set LONG_BACKFILL_DAYS=365 for a whole year, which takes some minutes.
DAYS = int(os.environ.get("LONG_BACKFILL_DAYS", 45))
SETTINGS = """
checks: {steady: [{figure: letters, max_change: 0.5}]}
feeds:
  steady: {pipeline: shout}
  counted: {pipeline: lines, after: steady}
"""


def make_days(count=DAYS):
    """The text of each day that has any."""
    chance, texts = random.Random(1), {}
    for number in range(count):
        if number % 19 not in (7, 8):
            letters = 400 if number % 11 == 10 else chance.randint(90, 110)
            texts[str(date(2021, 1, 1) + timedelta(days=number))] = "x" * letters
    return texts


def land(home, texts):
    for day, text in texts.items():
        (folder := home / "landing" / "steady" / day).mkdir(parents=True)
        (folder / "a.txt").write_text(text)
        os.utime(folder / "a.txt", (time.time() - 3600,) * 2)


def verdicts(texts):
    """What status must say of each day of `steady`."""
    good, found = [], {}
    for day, text in texts.items():
        if not good:
            found[day] = "published", None
        else:
            median = statistics.median(good[-7:])
            is_met = abs(len(text) - median) <= median / 2
            found[day] = "published" if is_met else "held", f"median of {median:,.4g} over"
        good += [len(text)] if found[day][0] == "published" else []
    return found


def check_outcome(print_status, texts):
    """`print_status` gives what `tailrace status --json` prints for a feed."""
    expected = verdicts(texts)
    steady, counted = (
        {
            one["partition"]: one
            for one in (json.loads(line) for line in printed.splitlines() if line[:1] == "{")
        }
        for printed in map(print_status, ("steady", "counted"))
    )
    assert {day: one["state"] for day, one in steady.items()} == {
        day: one[0] for day, one in expected.items()
    }
    for day, (state, median) in expected.items():
        # A published day whose checks went by other days than the right ones would be due for them again.
        assert median in steady[day]["detail"] if state == "held" else steady[day]["detail"] == "1 file"
        assert len(steady[day]["warnings"]) == (median is None)
    assert {day: one["state"] for day, one in counted.items()} == {
        day: state for day, (state, _) in expected.items() if state == "published"
    }
