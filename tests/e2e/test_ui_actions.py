"""The pages' buttons in Chromium, as an operator and as a viewer. The browser is west of the workspace."""

import json
import os
import re
import time

import pytest
import yaml
from playwright.sync_api import expect

import tailrace
from tailrace.airflow.scheduling.client import Refused
from tailrace.config.workspace import Workspace
from tailrace.store.pending_runs import read_pending
from tests import lines
from tests.e2e import browsing
from tests.e2e.browsing import day_states, ours, press, press_and_confirm, start_backfill
from tests.e2e.stack import wait_until

pytestmark = pytest.mark.slow

YEAR = 2021
# The tests' days are a few lines each, so one line less is a large change.
OPTIONS = {"accept": ["fewer-rows", "small-input", "unread-files"]}
FEEDS = {
    "notes": {"pipeline": "ui_lines", "options": OPTIONS},
    "notes_read": {"pipeline": "ui_json", "after": "notes", "options": OPTIONS},
}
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
    with browsing.watched_page(operator, stack.url, refusals=[400, 409, 410]) as page:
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


def events_of(stack, day):
    events = [event["extra"] for event in stack.api.list("assets/events", "asset_events")]
    return sorted(e["action"] for e in events if (e.get("pipeline"), e.get("partition")) == ("notes", day))


def versions(stack, feed, days):
    return [stack.manifest(feed, day)["version"] for day in days]


def force_backfill(page, days, runs):
    page.goto(f"/tailrace/pipelines/notes?year={YEAR}")
    press(page, "Backfill…")
    page.get_by_label("From", exact=True).fill(days[0])
    page.get_by_label("To", exact=True).fill(days[-1])
    page.locator("[name=force]").check()
    page.get_by_text("Options", exact=True).click()
    page.locator("[name='option:keep_blank']").select_option("Yes")
    expect(page.locator("#preview")).to_contain_text("keep_blank=true")
    start_backfill(page, runs)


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
    expect(page.get_by_role("button", name="Start backfill")).to_be_enabled()
    page.locator("[name='option:shards']").press("Enter")  # It only lists them again.
    expect(page.get_by_role("button", name="Start backfill")).to_be_enabled()
    assert not audited(stack, "tailrace_backfill")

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
    expect(page.locator("#backfills")).to_contain_text(f"{days[1]} to {days[2]}, keep_blank=true")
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
    expect(page.locator("#history .pill")).to_have_text(["rolled back", "current"])
    wait_until(lambda: len(events_of(stack, day)) >= 3)
    assert events_of(stack, day) == ["approved", "published", "rolled back"]
    press_and_confirm(page, "Run again")
    expect(page.locator("#question")).to_contain_text("undoes the rollback by admin")
    press(page, "Not now")
    assert not runs_of(stack, day)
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
    expect(tab.locator(".note.warnings").first).to_contain_text("beside.csv")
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
    posts |= {f"{backfills}/notes-1/undo": {}, f"{here}/reject": {"version": held}, f"{here}/remove": {}}
    posts |= {f"{here}/erase": {"seen": 9}, "/tailrace/run": {"feed": "notes", "input": "landing"}}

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


def test_options_are_set_shown_with_their_source_and_reset_and_the_day_is_erased(stack, page):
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

    expect(page.locator("#options")).to_contain_text(
        re.compile(r"keep_blank\s*true\s*set manually: .*page__")
    )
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
    page.get_by_role("link", name="Erase…").click()
    expect(page.locator("#erasure")).to_contain_text(re.compile(f"notes {day}.*4 versions", re.DOTALL))
    wait_until(lambda: not any(read_pending(Workspace(stack.home), feed) for feed in FEEDS))
    page.reload()
    press_and_confirm(page, "Erase")
    expect(state(page)).to_have_text("erased")
    assert not stack.published("notes", day).exists() and not stack.published("notes_read", day).exists()
    page.goto(report)
    expect(page.locator("#message")).to_contain_text("is gone")


def test_a_held_version_is_rejected_and_a_damaged_current_one_shows_beside_it(stack, page):
    day = f"{YEAR}-04-20"
    good = publish(stack, day, "one\ntwo\n")
    publish(stack, day, "alone\n")
    (stack.published("notes", day) / "report.html").unlink()
    page.goto(f"/tailrace/datasets/notes/{day}")
    expect(state(page)).to_have_text(["held", "damaged"])

    press_and_confirm(page, "Reject")

    expect(page.locator("#history .pill")).to_have_text(["current", "damaged"])
    expect(page.locator("#advice")).to_contain_text("No run can make this version again")
    assert versions(stack, "notes", [day]) == [good] and audited(stack, "tailrace_reject")


def test_run_again_keeps_the_options_of_the_run_that_failed(stack, page):
    name = "for kwok"
    nodes = stack.land("pods", name) / "nodes.csv"
    good = nodes.read_bytes()
    nodes.write_text("nonsense\n")
    page.goto(f"/tailrace/datasets/pods/{name}")
    press(page, "Run with options…")
    page.locator("[name='option:target']").select_option("kwok")
    press(page, "Start run")
    expect(state(page)).to_have_text("failed")
    nodes.write_bytes(good)
    expect(state(page)).to_have_text("missing")
    press(page, "Run with options…")
    expect(page.locator("[name='option:target']")).to_have_value("kwok")
    press(page, "Close")

    press(page, "Run again")

    expect(state(page)).to_contain_text("published")
    assert stack.manifest("pods", name)["options_set_by_hand"] == {"target": "kwok"}


def test_a_folder_is_run_from_the_overview_and_a_mistyped_input_is_removed(stack, page):
    (stack.allowed / "own notes").mkdir()
    (stack.allowed / "own notes" / "a.txt").write_text("one\ntwo\n")
    stack.trigger("tailrace_notes", {"input": str(stack.allowed / "onw notes")}).wait("failed")
    page.goto("/tailrace/")
    press(page, "Run a folder…")
    page.locator("[name=feed]").select_option("notes")
    page.locator("[name=input]").fill(str(stack.allowed / "own notes"))
    press(page, "Start run")
    expect(state(page)).to_have_text("published")
    page.goto("/tailrace/pipelines/notes")
    expect(page.locator("#named a").first).to_contain_text("input-own-notes")
    page.locator("#named").get_by_role("link", name="input-onw-notes").click()

    press_and_confirm(page, "Remove")

    expect(page.get_by_role("heading", level=1)).to_have_text("notes")
    expect(page.locator("#named")).not_to_contain_text("input-onw-notes")


def test_cancelling_spares_days_that_ran_before_and_undo_puts_back_the_others(stack, page):
    days = [f"{YEAR}-08-{day:02}" for day in range(1, 15)]
    for day in days:
        publish(stack, day, "one\n\ntwo\n")
    wait_until(lambda: all(stack.published("notes_read", day).exists() for day in days))
    before = versions(stack, "notes", days)
    force_backfill(page, days, runs=28)
    expect(day_states(page, "notes").first).not_to_have_text("queued")

    press_and_confirm(page, "Cancel backfill")

    expect(state(page)).to_have_text("cancelled")
    shown = day_states(page, "notes").all_inner_texts()
    changed = [old != new for old, new in zip(before, versions(stack, "notes", days), strict=True)]
    assert shown == ["done" if is_changed else "cancelled" for is_changed in changed]
    assert changed[0] and not changed[-1]

    press_and_confirm(page, "Undo")

    expect(day_states(page, "notes")).to_have_text([text.replace("done", "undone") for text in shown])
    assert versions(stack, "notes", days) == before and audited(stack, "tailrace_undo_backfill")
    expect(page.get_by_role("button", name="Undo", exact=True)).to_have_count(0)


def test_all_that_need_it_uses_the_settings_and_starts_a_reader_whose_source_is_current(stack, page):
    failed, unread = f"{YEAR - 1}-01-10", f"{YEAR - 1}-01-11"
    land(stack, failed)
    backfills = {"path": "backfills", "key": "backfills", "dag_id": "tailrace_notes"}
    wait_until(lambda: all(backfill["completed_at"] for backfill in stack.api.list(**backfills)))
    start = Workspace(stack.home).feed("notes").period.bounds(failed)[0].isoformat()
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


def test_airflows_form_shows_a_yes_or_no_choice_and_programs_may_still_send_booleans(stack, page):
    for name in ("typed", "sent"):
        land(stack, f"{name} {YEAR}")
    page.goto("/dags/tailrace_notes")
    page.get_by_role("button", name="Trigger").first.click()
    page.locator("[name=element_partition]").fill(f"typed {YEAR}")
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
