"""The pages' buttons in Chromium, as an operator and as a viewer. The browser is west of the workspace."""

import json
import os
import re
import time
from datetime import date
from urllib.parse import unquote

import pytest
import yaml
from playwright.sync_api import expect

import tailrace
from tailrace.airflow.scheduling.client import Refused
from tailrace.config.workspace import Workspace
from tests import lines
from tests.e2e import browsing
from tests.e2e.browsing import day_states, ours, press, press_and_confirm, start_backfill
from tests.e2e.stack import DagRun, wait_until

YEAR = 2021
FEEDS = {"notes": {"pipeline": "ui_lines"}, "notes_read": {"pipeline": "ui_json", "after": "notes"}}
READER = lines.SHOUT.replace('"*.txt"', '"*.json", name="ui_json"')


@pytest.fixture(scope="module")
def stack(airflow):
    """The shared Airflow, with a feed that has a check and another chained after it."""
    lines.install(airflow.home, "ui_lines", lines.LINES.replace('name="lines"', 'name="ui_lines"'))
    lines.install(airflow.home, "ui_json", READER)
    file = airflow.home / "tailrace.yaml"
    settings = yaml.safe_load(file.read_text())
    settings["feeds"] = {**settings.get("feeds", {}), **FEEDS, "ui_wrong": {"pipeline": "absent"}}
    settings["checks"] = {**settings.get("checks", {}), "notes": [{"figure": "lines", "min": 2}]}
    (new := file.with_suffix(".new")).write_text(yaml.safe_dump(settings))
    new.replace(file)
    wait_until(lambda: "tailrace_notes_read" in {dag["dag_id"] for dag in airflow.api.list("dags", "dags")})
    yield airflow
    del settings["feeds"]["ui_wrong"]
    new.write_text(yaml.safe_dump(settings))
    new.replace(file)


@pytest.fixture(scope="module")
def browser():
    with browsing.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def operator(browser, stack):
    first_page, password = f"/tailrace/pipelines/notes?year={YEAR}", stack.passwords["admin"]
    return browsing.log_in(browser, stack.url, "admin", password, first_page, timezone_id="Pacific/Honolulu")


@pytest.fixture
def page(operator, stack):
    with browsing.watched_page(operator, stack.url, refusals=[400, 410]) as page:
        yield page


def land(stack, day, text="one\n\ntwo\n", name="a.txt"):
    file = stack.home / "landing" / "notes" / day / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (time.time() - 3600,) * 2)
    return file


def publish(stack, day, text):
    land(stack, day, text)
    try:
        return tailrace.run("notes", day, home=stack.home).manifest["version"]
    except tailrace.TailraceError:
        return tailrace.history("notes", day, home=stack.home)[0]["version"]


def runs_of(stack, day):
    return [
        run for run in stack.api.runs("tailrace_notes") if (run["note"] or "").startswith(f"Partition {day}")
    ]


def audited(stack, event):
    entries = stack.api.list("eventLogs", "event_logs", event=event, dag_id="tailrace_notes")
    return [(entry["owner"], json.loads(entry["extra"])) for entry in entries]


def state(page):
    return page.locator("header.top .pill")


def test_a_range_is_chosen_on_the_calendar_and_followed_through_the_chain(stack, page):
    days = [f"{YEAR}-03-{day}" for day in (13, 14, 15, 16)]
    for day in days:
        land(stack, day, "alone\n" if day == days[2] else "one\n\ntwo\n")
    page.goto(f"/tailrace/pipelines/notes?year={YEAR}")
    press(page, "Backfill…")
    for day in (days[2], days[1]):
        page.locator(f".calendar [data-day='{day}']").click()
    expect(page.locator("#preview td.wide")).to_have_text(
        ["data has landed, but is not published"] * 2 + ["follows notes"] * 2
    )
    page.get_by_text("Options", exact=True).click()
    page.locator("[name='option:shards']").fill("many")
    expect(page.locator("#backfill [role=alert]")).to_contain_text("shards is 'many'")
    page.locator("[name='option:shards']").fill("")
    page.locator("[name='option:keep_blank']").select_option("Yes")

    start_backfill(page, runs=4)

    expect(page.locator("#progress")).to_contain_text("by admin")
    overview = page.context.request.get("/tailrace/").text()
    assert "Backfill of notes" in overview and "ui_wrong cannot be used" in overview
    expect(state(page)).to_have_text("held")
    expect(day_states(page, "notes")).to_have_text(["done", "held"])
    expect(day_states(page, "notes_read")).to_have_text(["done", "skipped"])
    expect(page.locator("#days-notes")).to_contain_text("lines is 1, below the minimum of 2.")
    assert stack.manifest("notes", days[1])["figures"] == {"lines": 3}
    assert [len(runs_of(stack, day)) for day in days] == [0, 1, 1, 0]
    assert [(by, facts["first"]) for by, facts in audited(stack, "tailrace_backfill")][-1] == (
        "admin",
        days[1],
    )
    page.goto(f"/tailrace/pipelines/notes?year={YEAR}")
    cells = page.locator(f".calendar a[data-day^='{YEAR}-03']")
    expect(cells).to_have_class(["missing", "published", "held", "missing"])
    cells.first.focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"notes {days[2]}")


def test_a_held_day_is_compared_approved_and_rolled_back(stack, page):
    day = f"{YEAR}-04-01"
    good, held = publish(stack, day, "one\ntwo\n"), publish(stack, day, "alone\n")
    page.goto(f"/tailrace/datasets/notes/{day}")
    expect(page.locator(".note").first).to_have_text("Held: lines is 1, below the minimum of 2.")
    expect(page.locator("#difference tr", has_text="Lines").first.locator("td")).to_have_text(
        ["Lines", "2", "1"]
    )

    press_and_confirm(page, "Approve")
    expect(state(page)).to_have_text("published with warnings")
    assert stack.manifest("notes", day)["version"] == held
    press_and_confirm(page, "Roll back")

    expect(state(page)).to_have_text("published")
    assert stack.manifest("notes", day)["version"] == good
    expect(page.locator("#history")).to_contain_text(
        re.compile("approved by admin.*restored by admin", re.DOTALL)
    )
    for event, version in {"tailrace_approve": held, "tailrace_rollback": good}.items():
        assert audited(stack, event)[-1] == ("admin", {"partition": day, "version": version})
    events = [e["extra"] for e in stack.api.list("assets/events", "asset_events", order_by="timestamp")]
    sent = [e["action"] for e in events if (e.get("pipeline"), e.get("partition")) == ("notes", day)]
    assert sorted(sent) == ["approved", "published", "rolled back"]
    press(page, "Show the difference")
    expect(page.locator("#difference")).to_contain_text("a.txt changed")


def test_a_missing_day_is_run_once_by_a_double_click_and_links_to_its_log(stack, page):
    day = f"{YEAR}-05-01"
    land(stack, day)
    land(stack, day, "a,b\n", "beside.csv")
    page.goto("/plugin/tailrace")
    tab = ours(page)
    tab.locator("#notes h2 a").click()
    tab.locator(".years").get_by_role("link", name=str(YEAR)).click()
    tab.locator(f".calendar [data-day='{day}']").click()

    tab.get_by_role("button", name="Run", exact=True).dblclick()

    expect(state(tab)).to_have_text("published with warnings")
    expect(tab.locator(".note.warnings")).to_contain_text("not read: beside.csv")
    (run,) = runs_of(stack, day)
    assert run["triggering_user_name"] == "admin"
    tab.locator("#runs").get_by_role("link", name="Log").click()
    expect(page).to_have_url(re.compile(f"/runs/{run['dag_run_id']}/tasks/notes.publish"))
    expect(page.get_by_text("published 2 of 3 lines").first).to_be_visible()


def test_a_viewer_sees_no_buttons_and_another_site_cannot_press_them(browser, stack, operator):
    day = f"{YEAR}-06-01"
    publish(stack, day, "one\ntwo\n")
    held, here = publish(stack, day, "alone\n"), f"/tailrace/datasets/notes/{day}"
    viewer = browsing.log_in(browser, stack.url, "viewer", stack.passwords["viewer"], here)
    backfills = "/tailrace/pipelines/notes/backfills"
    posts = {f"{here}/approve": {"version": held}, f"{here}/rollback": {"version": held}, f"{here}/run": {}}
    posts |= {backfills: {}, f"{backfills}/preview": {}, f"{backfills}/notes-1/cancel": {}}

    with browsing.watched_page(viewer, stack.url) as page:
        for address, words in {
            here: "Held: lines is 1",
            f"/tailrace/pipelines/notes?year={YEAR}": day,
        }.items():
            page.goto(address)
            expect(page.locator("main")).to_contain_text(words)
            assert page.locator("button").count() == 0

    for address, body in posts.items():
        text, as_json = json.dumps(body), {"Content-Type": "application/json"}
        assert viewer.request.post(address, data=text, headers=as_json).status == 403
        for headers in (
            as_json | {"Sec-Fetch-Site": "same-site"},
            as_json | {"Origin": "http://elsewhere.invalid"},
            {"Content-Type": "text/plain"},
        ):
            assert operator.request.post(address, data=text, headers=headers).status == 403
        assert operator.request.get(address).status in (404, 405)
    assert tailrace.history("notes", day, home=stack.home)[0]["state"] == "held" and not runs_of(stack, day)


@pytest.mark.slow
def test_options_are_set_shown_with_their_source_and_reset(stack, page):
    day = f"{YEAR}-07-01"
    first = publish(stack, day, "one\n\ntwo\n")
    page.goto(f"/tailrace/datasets/notes/{day}")
    press(page, "Run with options…")
    page.locator("[name='option:keep_blank']").select_option("Yes")
    page.locator("[name=input]").fill(str(stack.home.parent))
    press(page, "Start run")
    expect(page.locator("#run-form [role=alert]")).to_contain_text("outside the workspace")
    page.locator("[name=input]").fill("")

    press(page, "Start run")

    expect(page.locator("#options")).to_contain_text(re.compile(r"keep_blank\s*true\s*set by hand: .*page__"))
    assert stack.manifest("notes", day)["figures"] == {"lines": 3}
    report = f"/tailrace/datasets/notes/{day}/files/report.html?version={first}"
    assert (
        page.request.get(report).body()
        == (stack.home / "published" / "notes" / ".versions" / day / first / "report.html").read_bytes()
    )
    press_and_confirm(page, "Reset options")
    wait_until(lambda: stack.manifest("notes", day)["figures"] == {"lines": 2})
    before = stack.manifest("notes", day)["version"]
    press_and_confirm(page, "Run again")
    wait_until(lambda: stack.manifest("notes", day)["version"] != before)
    wait_until(lambda: page.request.get(report).status == 410)
    page.goto(report)
    expect(page.locator("#message")).to_contain_text("is gone")


@pytest.mark.slow
def test_a_backfill_is_cancelled_and_a_day_cleared_afterwards_is_mended(stack, page):
    days = [f"{YEAR}-08-{day:02}" for day in range(1, 25)]
    for day in days:
        land(stack, day)
    backfills = {"path": "backfills", "key": "backfills", "dag_id": "tailrace_notes"}
    wait_until(lambda: all(backfill["completed_at"] for backfill in stack.api.list(**backfills)))
    page.goto(f"/tailrace/pipelines/notes?year={YEAR}")
    press(page, "Backfill…")
    page.get_by_label("From", exact=True).fill(days[0])
    page.get_by_label("To", exact=True).fill(days[-1])
    start_backfill(page, runs=48)

    press_and_confirm(page, "Cancel backfill")

    expect(state(page)).to_have_text("cancelled")
    assert set(day_states(page, "notes").all_inner_texts()) <= {"done", "cancelled"}
    expect(day_states(page, "notes").last).to_have_text("cancelled")
    assert not stack.published("notes", days[-1]).exists()
    link = page.locator(f"#days-notes [data-day='{days[-1]}']").get_by_role("link", name="Airflow run")
    stuck = DagRun(stack, "tailrace_notes", unquote(link.get_attribute("href").rpartition("/")[2]))
    stack.api.call("POST", f"{stuck.path}/clear", {"dry_run": False})
    page.goto(f"/tailrace/datasets/notes/{days[-1]}")
    expect(page.locator(".stuck")).to_contain_text("a backfill that was cancelled")
    press(page, "Run")
    expect(state(page)).to_have_text("published")
    assert stuck.state() == "failed"


@pytest.mark.slow
def test_all_that_need_it_uses_the_settings_and_starts_a_reader_whose_source_is_current(stack, page):
    failed, unread = f"{YEAR - 1}-01-10", f"{YEAR - 1}-01-11"
    land(stack, failed)
    backfills = {"path": "backfills", "key": "backfills", "dag_id": "tailrace_notes"}
    wait_until(lambda: all(backfill["completed_at"] for backfill in stack.api.list(**backfills)))
    start = Workspace(stack.home).start_of(date.fromisoformat(failed)).isoformat()
    body = {"from_date": start, "to_date": start, "dag_run_conf": {"encoding": "nonsense"}}
    stack.api.call("POST", "backfills", {"dag_id": "tailrace_notes", **body})
    publish(stack, unread, "one\ntwo\n")
    wait_until(lambda: [run for run in runs_of(stack, failed) if run["state"] == "failed"])
    wait_until(lambda: stack.published("notes_read", unread).exists())
    wait_until(lambda: not list(stack.api.runs("tailrace_notes_read", state=["queued", "running"])))
    (stack.published("notes_read", unread) / "lines.json").unlink()
    page.goto(f"/tailrace/datasets/notes/{failed}")
    expect(page.locator(".run .note")).to_contain_text("the configuration of DAG run backfill__")
    page.goto("/tailrace/pipelines/notes")
    press(page, "Backfill…")
    press(page, "All that need it")
    expect(page.locator("#preview tr", has_text=f"notes_read {unread}")).to_contain_text("damaged")
    expect(page.locator("#preview tr", has_text=failed).first).to_contain_text("failed")

    days = tailrace.backfill("notes", failed, unread, wait=True, home=stack.home)

    assert [(day["feed"], day["partition"], day["state"]) for day in days] == [
        ("notes", failed, "done"),
        ("notes_read", failed, "done"),
        ("notes_read", unread, "done"),
    ]


@pytest.mark.slow
def test_airflows_form_shows_a_yes_or_no_choice_and_programs_may_still_send_booleans(stack, page):
    for name in ("typed", "sent"):
        land(stack, f"{name} {YEAR}")
    page.goto("/dags/tailrace_notes")
    page.get_by_role("button", name="Trigger").first.click()
    page.locator("[name=element_partition]").fill(f"typed {YEAR}")
    page.get_by_role("button", name="Options (an empty one keeps").click()
    page.locator("#element_keep_blank").click()
    page.get_by_role("option", name="Yes").click()
    expect(page.locator("#element_keep_blank")).to_contain_text("Yes")

    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    stack.trigger("tailrace_notes", {"partition": f"sent {YEAR}", "keep_blank": True}).wait()

    for name in ("typed", "sent"):
        wait_until(stack.published("notes", f"{name} {YEAR}").exists)
        assert stack.manifest("notes", f"{name} {YEAR}")["options_set_by_hand"] == {"keep_blank": True}
    with pytest.raises(Refused, match="400"):
        stack.trigger("tailrace_notes", {"keep_blank": "perhaps"})
