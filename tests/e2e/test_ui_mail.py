"""An Airflow of its own, east of UTC and with failures sent by mail, and a browser west of UTC."""

import email
import email.policy
import json
import re

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect

from tailrace.airflow.local.server import free_port
from tests import lines
from tests.conftest import ROOT
from tests.e2e import browsing
from tests.e2e.browsing import day_states, press, start_backfill
from tests.e2e.stack import Stack, wait_until

pytestmark = pytest.mark.slow

SETTINGS = "timezone: Asia/Tokyo\nquiet_seconds: 0\nchecks: {lines: [{figure: lines, min: 2}]}\n"
#: The manual's own example.
NOTIFIERS = re.search(
    r"```yaml\n(notifiers:.*?)```", (ROOT / "docs" / "operating.md").read_text(), re.DOTALL
)[1]


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox(monkeypatch):
    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "tailrace@example.org"}
    connection = {"conn_type": "smtp", "host": server.hostname, "port": server.port, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    server.start()
    yield server.handler
    server.stop()


def test_the_chosen_days_run_in_any_time_zone_and_the_held_one_is_mailed(tmp_path, mailbox):
    stack = Stack(tmp_path / "home")
    lines.install(stack.home)
    (stack.home / "tailrace.yaml").write_text(SETTINGS + NOTIFIERS)
    days = [f"2024-03-{day}" for day in (13, 14, 15, 16)]
    for day in days:
        (stack.home / "landing" / "lines" / day).mkdir(parents=True)
        (stack.home / "landing" / "lines" / day / "a.txt").write_text("one\n" * (1 if day == days[2] else 2))

    with stack.up(), browsing.chromium() as browser:
        login = stack.url, "admin", stack.passwords["admin"]
        context = browsing.log_in(browser, *login, timezone_id="America/Los_Angeles")
        with browsing.watched_page(context, stack.url) as page:
            page.goto("/tailrace/pipelines/lines?year=2024")
            press(page, "Backfill…")
            page.get_by_label("From", exact=True).fill(days[1])
            page.get_by_label("To", exact=True).fill(days[2])
            start_backfill(page, runs=2)
            expect(day_states(page, "lines")).to_have_text(["done", "held"])
        (mail,) = wait_until(lambda: mailbox)
        notes = [run["note"] for run in stack.api.runs("tailrace_lines", run_type="backfill")]

    assert [stack.published("lines", day).exists() for day in days] == [False, True, False, False]
    assert notes == [f"Partition {day}" for day in days[1:3]]
    assert (mail["To"], mail["Subject"]) == ("data-team@example.org", "tailrace_lines failed")
