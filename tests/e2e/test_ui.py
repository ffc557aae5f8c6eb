"""The plugin's pages in Chromium, inside Airflow's own UI."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.e2e import browsing
from tests.e2e.browsing import ours
from tests.e2e.stack import wait_until
from tests.progress.logs import FAILED, RUNNING

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def logged_in(airflow):
    with browsing.chromium() as browser:
        yield browsing.log_in(browser, airflow.url, "admin", airflow.passwords["admin"])


@pytest.fixture
def page(logged_in, airflow):
    with browsing.watched_page(logged_in, airflow.url) as page:
        yield page


def open_form(page, dag_id):
    page.goto(f"/dags/{dag_id}")
    page.get_by_role("button", name="Trigger").first.click()


def submit_form(page):
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    page.wait_for_url(re.compile("/runs/"))


def open_tab(page, run):
    page.goto(f"/dags/{run.dag_id}/runs/{quote(run.run_id)}/plugin/tailrace-progress")
    return ours(page)


def test_a_run_is_triggered_from_the_form_watched_and_its_report_opened(airflow, page):
    upload = airflow.land("pods", "from the form") / "more.csv.part"
    upload.touch()  # Holds the run back until the tab is open.
    open_form(page, "tailrace_pods")
    page.locator("[name=element_partition]").fill("from the form")
    page.locator("input[name=element_shards]").fill("2")
    submit_form(page)
    page.get_by_role("link", name="Progress").click()
    tab = ours(page)
    expect(tab.locator(".outcome")).to_contain_text("Waiting: more.csv.part is still being written")

    upload.unlink()
    bar, shares = tab.get_by_label("Whole run"), []
    wait_until(lambda: shares.append(float(bar.get_attribute("value"))) or shares[-1] == 1)

    assert shares == sorted(shares) and any(0 < share < 1 for share in shares)
    expect(tab.locator(".stage")).to_contain_text(["2 of 2 shards", "2 of 2 shards"])
    expect(tab.locator(".outcome")).to_contain_text(
        f"Published {airflow.manifest('pods', 'from the form')['rows_out']:,}"
    )
    tab.get_by_role("link", name="Open report").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("pods from the form")
    expect(tab.locator(".chart svg").first).to_be_visible()


def test_a_backfill_fills_the_calendar(airflow, page, tailrace):
    days = [f"{datetime.now(UTC) - timedelta(days=ago):%F}" for ago in (151, 150)]
    for day in days:
        airflow.land("pods", day)
    page.goto("/")
    page.get_by_role("link", name="Tailrace", exact=True).first.click()
    cells = [ours(page).locator(f"#pods [data-day='{day}']") for day in days]
    ours(page).locator("#pods").scroll_into_view_if_needed()
    for cell in cells:
        expect(cell).to_have_class("missing")

    tailrace("backfill", "pods", "--from", days[0], "--to", days[-1], "--home", airflow.home)

    for cell in cells:
        expect(cell).to_have_class(re.compile("published|warnings"))
    chart = ours(page).locator("#pods .plot").first
    chart.hover(position={"x": 1, "y": 10})
    expect(ours(page).locator("#tip")).to_contain_text(re.compile("|".join(days)))
    day = ours(page).locator("#tip").inner_text().partition(":")[0]
    chart.click(position={"x": 1, "y": 10})
    expect(ours(page).frame_locator(".report").get_by_role("heading", level=1)).to_have_text(f"pods {day}")
    with page.expect_download() as download:
        ours(page).locator("#downloads a").first.click()
    first = airflow.manifest("pods", day)["outputs"][0]["path"]
    assert download.value.path().read_bytes() == (airflow.published("pods", day) / first).read_bytes()


def test_a_makeflow_log_is_shown_live_as_text_and_in_airflows_theme(airflow, page):
    markup = "<img src=x onerror=alert(1)>"
    log = airflow.home / f"{markup}.makeflowlog"
    log.write_text(RUNNING.replace("part", markup))
    open_form(page, "tailrace_progress")
    page.locator("[name=element_log]").fill(log.name)
    submit_form(page)
    run_page = page.url
    page.goto("/plugin/tailrace")
    expect(ours(page).locator("#running li", has_text=log.name)).to_contain_text("3 of 8 jobs, 2 running")
    page.goto(f"{run_page}/plugin/tailrace-progress")
    tab = ours(page)
    expect(tab.locator(".stage b")).to_have_text(["split", markup, "merge"])

    log.write_text(FAILED.replace("part", markup))

    expect(tab.locator(".note")).to_contain_text(f"2: ./{markup} 2 > 2.out")
    assert tab.locator("img").count() == 0
    expect(tab.locator(".card")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.evaluate("document.documentElement.classList.replace('light', 'dark')")
    expect(tab.locator(".card")).to_have_css("background-color", "rgb(20, 28, 46)")


def test_the_tab_says_why_a_run_failed(airflow, page):
    with (airflow.land("pods", "ui bad") / "training.csv").open("a") as file:
        file.write("greedy,<b>lots</b>,9456,1,810,,LS,Running,763,2507,793\n")
    forms = {
        "<b>lots</b>": {"partition": "ui bad"},
        "Did you mean 2020-02-02?": {"partition": "2020-2-2"},
        "outside the workspace": {"input": str(airflow.home.parent)},
    }

    runs = {words: airflow.trigger("tailrace_pods", form) for words, form in forms.items()}

    for words, run in runs.items():
        expect(open_tab(page, run).locator(".run .note")).to_contain_text(words)
        expect(ours(page).locator(".run .pill")).to_have_text("failed")
