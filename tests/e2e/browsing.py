"""Chromium, logged in to a real Airflow."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def new_context(browser, url, **options):
    context = browser.new_context(
        **{"base_url": url, "viewport": {"width": 1440, "height": 900}, "locale": "en-US", **options}
    )
    context.set_default_timeout(PATIENCE_MS)
    return context


def log_in(browser, url, username, password, first_page="/tailrace/", **options):
    """A browser context. Asking for one of our pages leads to the login, and back to that page."""
    context = new_context(browser, url, **options)
    page = context.new_page()
    page.goto(first_page)
    page.locator("input[name=username]").fill(username)
    page.locator("input[name=password]").fill(password)
    page.locator("[type=submit]").click()
    expect(page).to_have_url(url + first_page)
    page.close()
    return context


@contextmanager
def watched_page(context, url, refusals=()):
    """The test fails if the page asks anything of another host, or logs an error but for these statuses."""
    page, faults = context.new_page(), []
    expected = tuple(f"Failed to load resource: the server responded with a status of {s}" for s in refusals)

    def note(line):
        if line.type == "error" and not line.text.startswith(expected):
            faults.append(f"{line.text} {line.location}")

    page.on("console", note)
    page.on("pageerror", lambda error: faults.append(str(error)))
    own = (url, "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert faults == [], faults


def ours(page):
    return page.frame_locator("iframe[src*='/tailrace/']")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def press_and_confirm(page, name):
    press(page, name)
    press(page.locator("#confirm"), name)


def start_backfill(page, runs):
    expect(page.locator("#preview")).to_contain_text(f"{runs} runs will start")
    page.get_by_role("button", name="Start backfill").dblclick()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Backfill of")


def day_states(page, feed):
    return page.locator(f"#days-{feed} .pill")
