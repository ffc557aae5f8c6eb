import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from tailrace.sdk.report.page import MAX_TABLE_ROWS, write_report
from tailrace.sdk.summary import Chart, Summary, Table
from tests.reports import body_of, chart_specs, chromium, wait_for_charts

NASTY = '</script><script>alert("x")</script>\'><img src=x onerror=alert(1)>\x07\udc80{{ 7 * 7 }}'
SHOWN = NASTY.replace("\x07", r"\x07").replace("\udc80", r"\udc80")
DARK, LIGHT = "rgb(12, 19, 34)", "rgb(245, 246, 250)"


def bars(*rows, mark="bar"):
    encoding = {"x": {"field": "n", "type": "quantitative"}, "y": {"field": "name", "type": "nominal"}}
    return {"data": {"values": [{"name": a, "n": b} for a, b in rows]}, "mark": mark, "encoding": encoding}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def write(path):
    def write(*sections, report=None, partition="day", **summary):
        pipeline = SimpleNamespace(name="lines", description="", report=report or (lambda summary: sections))
        return write_report(path, pipeline, Summary("lines", 1, 1, **summary), partition)

    return write


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if the report logs an error, opens a dialog or asks the network for anything."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def test_users_text_stays_text_also_on_hover(write, path, page):
    sections = Chart(NASTY, bars((NASTY, 3)), NASTY), Table(NASTY, [NASTY], [[NASTY], [NASTY]], NASTY)
    assert write(*sections, partition=NASTY, warnings=[NASTY], figures={NASTY: 1}) == []

    page.goto(path.as_uri())
    page.locator(".mark-rect path").hover()

    expect(page.locator("#vg-tooltip-element td.value")).to_have_text(["3", SHOWN])
    expect(page.locator("main").locator("li, h3, th, td")).to_have_text([SHOWN] * 6)
    assert page.locator("img").count() == 0


def test_each_value_of_a_line_shows_on_hover(write, path, page):
    write(Chart("Line", bars(("a", 3), ("b", 8), mark="line")))

    page.goto(path.as_uri())
    page.locator(".mark-symbol path").last.hover()

    expect(page.locator("#vg-tooltip-element td.value")).to_have_text(["8", "b"])


def test_a_long_table_is_sorted_by_value_and_searched(write, path, page):
    sizes = {"big": 3 << 30, "none": None, "small": 900, "middling": 20 << 20}
    rows = [[name, size, f"{size / 2**20:.1f} MiB" if size else ""] for name, size in sizes.items()]
    write(Table("Files", ["Name", "input_bytes", "As text"], rows + [["other", None, ""]] * 8))
    page.goto(path.as_uri())
    names = page.locator("tr:visible td:first-child")

    for column in ("input_bytes", "As text"):
        page.get_by_role("button", name=column).press("Enter")
        assert names.all_inner_texts()[:4] == ["big", "middling", "small", "none"]
        page.get_by_role("button", name=column).click()
        assert names.all_inner_texts()[:4] == ["small", "middling", "big", "none"]
    page.get_by_role("searchbox").fill("gib BIG")

    expect(names).to_have_text(["big"])
    expect(page.get_by_role("status")).to_have_text("1 of 12 rows")


def test_the_theme_is_the_systems_unless_the_address_says(write, path, page):
    write(Chart("Bars", bars(("a", 3))))
    page.emulate_media(color_scheme="dark")

    page.goto(path.as_uri())
    expect(page.locator("body")).to_have_css("background-color", DARK)
    expect(page.locator("svg text").first).to_have_attribute("fill", "#98a4bd")

    page.goto(f"{path.as_uri()}?theme=light")
    expect(page.locator("body")).to_have_css("background-color", LIGHT)


def test_a_sandboxed_report_tells_its_height_and_takes_a_theme(write, path, page):
    write(Chart("Bars", bars(("a", 3)) | {"height": 700}))
    outer = path.with_name("outer.html")
    outer.write_text("""<iframe sandbox="allow-scripts" src="report.html" width="900"></iframe><script>
        onmessage = ({ source, data }) => {
          document.querySelector("iframe").height = data.tailrace === "report-height" && data.height;
          source.postMessage({ tailrace: "theme", theme: "dark" }, "*");
        };</script>""")

    page.goto(outer.as_uri())

    report = page.frame_locator("iframe")
    expect(report.locator("svg text").first).to_have_attribute("fill", "#98a4bd")
    height = report.locator("main").evaluate("main => Math.ceil(main.getBoundingClientRect().height)")
    expect(page.locator("iframe")).to_have_attribute("height", str(height))
    assert height > 700


def test_it_fits_a_phone_and_one_wrong_chart_spoils_no_other(write, path, page):
    wrong = Chart("Wrong", bars(("a", 1), mark="pie"))
    write(wrong, Chart("Bars", bars(("a" * 90, 3)), wide=True), Table("T", ["a"] * 9, [["b" * 30] * 9]))
    page.set_viewport_size({"width": 360, "height": 700})

    page.goto(path.as_uri())
    wait_for_charts(page)

    expect(page.locator(".chart p")).to_contain_text("This chart cannot be drawn")
    assert 250 < page.locator(".chart svg").bounding_box()["width"] < 360
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_altair_charts_and_values_that_json_lacks_are_taken(write, path):
    import altair as alt
    import pandas as pd

    altair = alt.Chart(pd.DataFrame({"n": [7]})).mark_bar().encode(x="n")
    plain = bars((date(2026, 1, 5), np.int64(4)), (np.str_("b"), float("nan")))

    assert write(Chart("Altair", altair), Chart("Plain", plain)) == []

    first, second = chart_specs(path)
    assert list(first["datasets"].values()) == [[{"n": 7}]]
    assert second["data"]["values"] == [{"name": "2026-01-05", "n": 4}, {"name": "b", "n": None}]


def test_a_report_function_that_raises_gives_a_warning_and_keeps_the_rest(write, path):
    def report(summary):
        yield Table("Early", ["a"], [[1]])
        yield Table("Late", ["a"], [[summary.figures["absent"]]])

    (warning,) = write(report=report, figures={"input_bytes": 1 << 30})

    assert f"KeyError: 'absent' ({__file__}, line {report.__code__.co_firstlineno + 2})" in warning
    assert all(text in body_of(path) for text in ("1 warning<", "KeyError", "Early", "1.0 GiB"))


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (Chart("Bad", None), "AttributeError"),
        (Chart("Bad", {}), "no `mark`"),
        (Chart("Bad", bars((object(), 1))), "holds a value of type object"),
        (Chart("Bad", {"layer": [{"mark": "bar", "data": {"url": "rows.csv"}}]}), "works offline"),
        (Table("Bad", ["a"], None), "TypeError"),
        (Table("Bad", ["a", "b"], [[1]]), "row 1 has 1 cell, and the table has 2 columns"),
        ("Bad", "neither a Chart nor a Table"),
    ],
)
def test_a_bad_section_is_left_out_with_a_warning(write, path, section, cause):
    (warning,) = write(section, Table("Good", ["a"], [[1]]))

    assert warning.startswith("The report lacks 'Bad'") and cause in warning
    assert "<h3>Good" in body_of(path) and "<h3>Bad" not in body_of(path)


def test_a_table_that_is_cut_short_says_so(write, path):
    write(Table("Long", ["n"], [[n] for n in range(MAX_TABLE_ROWS + 1)]))

    assert "The first 10,000 of 10,001 rows." in body_of(path)
    assert body_of(path).count("<td") == MAX_TABLE_ROWS


def test_a_report_with_charts_imports_no_heavy_library(path):
    program = """if True:
        import pathlib, sys, types
        from tailrace.sdk.report.page import Summary, timeline, write_report
        stage = dict(name="read", shards=1, start_seconds=0, end_seconds=2.5, seconds=2, done=5, unit="rows")
        pipeline = types.SimpleNamespace(name="lines", description="", report=lambda summary: [])
        more = timeline([stage | {"per_second": 2}])
        assert not write_report(pathlib.Path(sys.argv[1]), pipeline, Summary("lines", 1, 1), "", more)
        assert not {"altair", "vl_convert", "numpy"} & set(sys.modules)
    """

    subprocess.run([sys.executable, "-c", program, path], check=True)

    assert len(chart_specs(path)) == 1
