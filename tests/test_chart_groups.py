from tailrace.sdk import Chart
from tailrace.sdk.report.charts import in_groups


def charted(count):
    series = [{"name": f"s{number}"} for number in range(1, count + 1)]
    return [
        (chart.title, len(chart.chart)) for chart in in_groups(series, lambda group: [Chart("Depth", group)])
    ]


def test_every_series_is_in_a_chart_that_has_few_enough_colours():
    assert charted(8) == [("Depth", 8)]
    assert charted(9) == [("Depth: s1 to s8", 8), ("Depth: s9", 1)]
