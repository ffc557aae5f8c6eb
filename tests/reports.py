"""Reads reports in tests: as text, and in a real browser."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest


def chart_specs(path):
    """The Vega-Lite specification of each chart in a report."""
    return [json.loads(spec) for spec in re.findall(r"data-spec='([^']*)'", path.read_text())]


def body_of(path):
    """A report's HTML, without its own style and scripts."""
    return re.search("<main>.*</main>", path.read_text(), re.DOTALL)[0]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def wait_for_charts(page):
    for chart in page.locator(".chart").all():
        chart.locator("svg, p").first.wait_for()


def drawn_charts(path):
    """The text in each chart, by its title, as Chromium draws it. Fails if a chart cannot be drawn."""
    with chromium() as browser:
        page = browser.new_page()
        page.goto(path.resolve().as_uri())
        wait_for_charts(page)
        assert page.locator(".chart p").all_inner_texts() == []
        return {
            card.locator("h3").inner_text(): card.locator("svg text").all_text_contents()
            for card in page.locator("section:has(.chart)").all()
        }
