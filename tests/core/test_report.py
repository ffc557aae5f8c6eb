import base64
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import altair as alt

from tailrace.core.contract.summary import Chart, Summary, Table
from tailrace.core.report.page import write_report

NASTY = '<script>alert("x")</script>\x07{{ 7 * 7 }}'


def test_a_report_is_offline_and_users_text_stays_text(tmp_path):
    chart = alt.Chart(alt.Data(values=[{"name": NASTY, "n": 3}])).mark_bar().encode(x="n:Q", y="name:N")
    sections = [Chart(NASTY, chart), Table(NASTY, [NASTY], [[NASTY]])]
    pipeline = SimpleNamespace(name="lines", description="Lines.", report=lambda summary: sections)

    write_report(tmp_path / "r.html", pipeline, Summary("lines", 1, 1, warnings=[NASTY]), NASTY)

    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;") >= 5
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)"', page))
    svg = ElementTree.fromstring(base64.b64decode(re.search(r'svg\+xml;base64,([^"]*)', page)[1]))
    assert any(text.startswith("<script>alert") for text in svg.itertext())
