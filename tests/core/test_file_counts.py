"""The rows and figures of a `per_file` pipeline."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailrace import TailraceError
from tailrace.sdk import per_file, testing
from tailrace.sdk.doubts import DoubtfulResult

THREE_ROWS = b'id,text\r\n1,"two\nlines"\r\n2,5" disk\r\n\r\n3,c'


def parquet(rows):
    pq.write_table(pa.table({"n": list(range(rows))}), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def run(tmp_path):
    def run(*figures, written=None):
        """Input n has n bytes. It gives the n-th figures, and writes `written` in a folder of its own."""

        @per_file("*")
        def own(file, output):
            (output / file.name).mkdir()
            for name, content in (written or {}).items():
                (output / file.name / name).write_bytes(content)
            return figures[int(file.name) - 1]

        (tmp_path / "in").mkdir()
        for number in range(1, len(figures) + 1):
            (tmp_path / "in" / str(number)).write_text("x" * number)
        return testing.run(own, tmp_path / "in", tmp_path / "out")

    return run


@pytest.mark.parametrize(
    ("written", "headline"),
    [
        ({"a.csv": THREE_ROWS}, "6 rows in, 6 out"),
        ({"a.CSV.gz": gzip.compress(THREE_ROWS), "b.tsv": b"a\tb\n1\t2\n"}, "8 rows in, 8 out"),
        ({"a.parquet": parquet(3), "a.csv": THREE_ROWS}, "6 rows in, 6 out"),
        ({"a.jsonl": b"{}\n\n{}"}, "4 rows in, 4 out"),
        ({"a.csv": b"id\n", "b.csv": b"", "c.parquet": parquet(0)}, "0 rows in, 0 out"),
        ({"a.txt": b"1\n2\n", "b.parquet": b"no table"}, "2 files in, 2 out"),
    ],
)
def test_the_rows_are_those_of_the_tables_that_it_writes(run, written, headline):
    assert run(None, None, written=written).headline() == headline


@pytest.mark.parametrize(
    ("figures", "rows_written", "counts"),
    [
        ({"rows_in": 100}, 3, (100, 3, {"filtered": 97})),
        ({"rows_in": 100, "set_aside": {"no_date": 5}}, 3, (100, 3, {"no_date": 5, "filtered": 92})),
        ({"rows_in": 100, "set_aside": 2}, None, (100, 98, {"unusable": 2})),
        ({"set_aside": 1}, 99, (100, 99, {"unusable": 1})),
        ({"rows_out": 0}, None, (0, 0, {})),
        ({"rows_in": 9.0, "rows_out": 2}, 3, (9, 2, {"filtered": 7})),
        ({"rows_in": 40, "set_aside": 1}, 500, (501, 500, {"unusable": 1})),
    ],
)
def test_a_function_reports_its_rows_and_its_own_filter_is_no_loss(run, figures, rows_written, counts):
    summary = run(figures, written=rows_written and {"a.parquet": parquet(rows_written)})

    assert (summary.rows_in, summary.rows_out, summary.set_aside) == counts


@pytest.mark.parametrize("rows_written", [10, 5000])
def test_rows_that_it_could_not_use_are_a_doubt_however_many_it_writes(run, rows_written):
    with pytest.raises(DoubtfulResult, match=r"6 of 100 rows \(6 %\) would be lost: 6 no date"):
        run({"rows_in": 100, "set_aside": {"no_date": 6}}, written={"a.parquet": parquet(rows_written)})


@pytest.mark.parametrize("figures", [{"rows_out": -1}, {"rows_in": 0.5}, {"rows_in": 1, "set_aside": 2}])
def test_impossible_counts_are_refused(run, figures):
    with pytest.raises(TailraceError, match=r"/1: own gave .*rows_"):
        run(figures)


def test_shares_are_weighted_by_rows_and_extremes_are_kept(run):
    names = ("rows_in", "empty_share", "max_length", "min_length", "shares_sold")

    summary = run(*(dict(zip(names, own, strict=True)) for own in [(30, 0.5, 7, 2, 1), (10, 0.1, 9, 4, 1)]))

    assert summary.figures == dict(zip(names, (40, 0.4, 9, 2, 2), strict=True))


def test_without_rows_a_mean_is_weighted_by_the_size_of_the_inputs(run):
    assert run({"mean_length": 3}, {"mean_length": 6}).figures == {"mean_length": 5}
