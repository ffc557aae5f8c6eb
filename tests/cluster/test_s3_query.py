"""SQL over datasets on an object store."""

import pytest

import tailrace as api
from tests.e2e.stack import SAMPLES

DAYS = {"2026-03-01": "day-1", "2026-03-02": "day-2"}


@pytest.mark.parametrize(("feed", "table"), [("words", "words"), ("pods", "pods"), ("traces", "graphs")])
def test_a_query_gives_what_it_gives_on_disk_and_fetches_only_its_days(lake, s3, tmp_path, feed, table):
    for day, sample in DAYS.items():
        lake.land(feed, day, sample)
        lake.run(feed, day)
        api.run(feed, day, input=SAMPLES / feed / sample, home=tmp_path / "disk")
    sql = f"FROM {feed}.{table} ORDER BY ALL"

    assert api.query(sql, home=lake.home).equals(api.query(sql, home=tmp_path / "disk"))
    with s3.recording() as requests:
        assert len(api.query(f"FROM {feed}.{table} WHERE partition = '2026-03-02'", home=lake.home))
    # A day's state depends on the version that it was compared with, which that day's ledger names.
    of_the_day_before = {request.key.partition("/")[2] for request in requests if "2026-03-01" in request.key}
    assert of_the_day_before <= {f"published/{feed}/.ledgers/2026-03-01.json"}


def test_a_result_goes_to_the_store_and_a_lost_object_is_an_error(lake, tailrace):
    lake.land("words")
    dataset = lake.run("words")
    arguments = ["query", "SELECT sum(count) AS n FROM words.words", "--home", lake.home]

    tailrace(*arguments, "-o", lake.root / "total.csv")
    (dataset.path / "words.parquet").unlink()

    assert (lake.root / "total.csv").read_text() == f"n\n{dataset.manifest['figures']['words']}\n"
    assert "words.parquet is missing" in tailrace(*arguments, status=1).stderr
