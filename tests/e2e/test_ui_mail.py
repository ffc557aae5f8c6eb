"""An Airflow of its own, east of UTC, that sends mail and calls a webhook; and a browser west of UTC."""

import email
import email.policy
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
    r"```yaml\n(notifiers:.*?)```", (ROOT / "docs" / "walkthrough.md").read_text(), re.DOTALL
)[1]
WEBHOOK = "  airflow.providers.http.notifications.http.HttpNotifier: {http_conn_id: hook, endpoint: alerts}\n"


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


@pytest.fixture
def posts(monkeypatch):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("AIRFLOW_CONN_HOOK", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield received
        server.shutdown()


def test_the_chosen_days_run_in_any_time_zone_and_alerts_say_what_happened(
    tmp_path, mailbox, posts, tailrace
):
    stack = Stack(tmp_path / "home")
    lines.install(stack.home)
    (stack.home / "tailrace.yaml").write_text(SETTINGS + NOTIFIERS + WEBHOOK)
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
        (summary,) = wait_until(lambda: mailbox)
        notes = [run["note"] for run in stack.api.runs("tailrace_lines") if "catchup" in run["dag_run_id"]]

        for name, text in (("<b>{{ ds }}", b"one\n"), ("bad", "é".encode() + b"\xff")):
            (stack.home / "landing" / "lines" / name).mkdir()
            (stack.home / "landing" / "lines" / name / "a.txt").write_bytes(text)
            stack.trigger("tailrace_lines", {"partition": name})
        wait_until(lambda: len(mailbox) == len(posts) == 3)
        doctor = tailrace("doctor", "--test-alert", "--home", stack.home).stdout

    assert [stack.published("lines", day).exists() for day in days] == [False, True, False, False]
    assert notes == [f"Partition {day}" for day in days[1:3]]
    assert (summary["To"], summary["Subject"]) == (
        "data-team@example.org",
        "The backfill of lines has ended: 1 done, 1 held",
    )
    assert f"lines {days[2]}, held: lines is 1, below the minimum of 2." in summary.get_body().get_content()
    mails = {mail["Subject"]: mail.get_body().get_content() for mail in mailbox[1:]}
    assert "below the minimum of 2" in mails["lines <b>{{ ds }} is held"]
    assert "a.txt, line 1: not valid UTF-8" in mails["lines bad failed"]
    assert f":{stack.port}/tailrace/datasets/lines/bad" in mails["lines bad failed"]
    assert {post["partition"] for post in posts} == {"", "bad", "<b>{{ ds }}"}
    assert "sent through every notifier" in doctor and "A test of Tailrace's alerts" in mails


def test_doctor_names_a_notifier_that_cannot_be_imported(tmp_path, tailrace):
    (tmp_path / "tailrace.yaml").write_text(NOTIFIERS.replace("SmtpNotifier", "SmtpNotifer"))

    assert "SmtpNotifer, which cannot be used" in tailrace("doctor", "--home", tmp_path, status=1).stdout
