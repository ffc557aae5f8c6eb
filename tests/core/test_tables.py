import csv
import gzip
import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace import InputError
from tailrace.sdk.tables.files import Problems, open_table

COLUMNS = ["name", "cpu_milli", "share", "start"]
CLEAN = "name,cpu_milli,share,start\nzoë,12000,0.5,2026-01-31 13:45:07\n007,4,1234.25,2026-02-01 00:00:01\n"
ROWS = [
    ("zoë", 12000, 0.5, datetime(2026, 1, 31, 13, 45, 7)),
    ("007", 4, 1234.25, datetime(2026, 2, 1, 0, 0, 1)),
]


def read(path, **options):
    rows = []
    for batch in open_table(path, COLUMNS).batches(COLUMNS, **options):
        columns = (
            batch.text("name"),
            batch.integers("cpu_milli"),
            batch.floats("share"),
            batch.times("start"),
        )
        rows += zip(*(column.to_pylist() for column in columns), strict=True)
    return rows


def saved(tmp_path, content):
    path = tmp_path / "a table's é.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def each_line(change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(CLEAN.splitlines()))


VARIANTS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "no last line break": CLEAN.rstrip(),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Pods of January,,,\nExported on Monday\n\n" + CLEAN,
    "spelling of headers": CLEAN.replace("name,cpu_milli", " Name ,CPU Milli"),
    "empty rows": CLEAN.replace("\n007", "\n\n,,,\n007") + ",,,\n",
    "repeated header": CLEAN.replace("\n007", "\nname,cpu_milli,share,start\n007"),
    "index column": each_line(lambda number, line: f"{number or ''},{line}"),
    "all quoted": each_line(lambda _, line: '"' + line.replace(",", '","') + '"'),
    "whole numbers as floats": CLEAN.replace("12000", "12000.0"),
    "thousands": CLEAN.replace("12000", '"12,000"').replace("1234.25", '"1,234.25"'),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "iso with a zone": CLEAN.replace("31 13:45:07", "31T14:45:07+01:00").replace(
        "01 00:00:01", "01T00:00:01Z"
    ),
    "day first": CLEAN.replace("2026-01-31", "31/01/2026").replace("2026-02-01", "01/02/2026"),
    "month first": CLEAN.replace("2026-01-31 13:45:07", "1/31/2026 1:45:07 PM").replace(
        "2026-02-01", "2/1/2026"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_is_read_as_people_save_it(tmp_path, variant):
    assert read(saved(tmp_path, VARIANTS[variant])) == ROWS


def test_parquet_gives_the_same_rows(tmp_path):
    pq.write_table(pa.table(dict(zip(COLUMNS, zip(*ROWS, strict=True), strict=True))), tmp_path / "t.parquet")

    assert read(tmp_path / "t.parquet") == ROWS


FAULTS = {
    "is empty": "",
    "spreadsheet workbook": b"PK\x03\x04rest",
    "header: no column share": CLEAN.replace("share", "part"),
    "line 2, column cpu_milli: '12.5' is not a whole number": CLEAN.replace("12000", "12.5"),
    "line 2, column cpu_milli: '1.2E.18' looks rounded by a spreadsheet": CLEAN.replace("12000", "1.2E+18"),
    "line 3, column share: the cell has no value": CLEAN.replace("1234.25", ""),
    "line 2, column start: .* the day or the month first": CLEAN.replace("2026-01-31", "03/02/2026"),
    "line 2, column start: .* has no seconds": CLEAN.replace("13:45:07", "13:45"),
    "decimal mark or a thousands mark": CLEAN.replace(",", ";").replace("0.5", "1.500").replace(".25", ""),
    "line 3: the row has 2 cells .* cut short": CLEAN[: CLEAN.index(",1234")],
    "line 2: the row has 5 cells": CLEAN.replace("zoë", "zoë, jr"),
    "line 3: a quoted cell .* never closed": CLEAN.replace("007", '"007'),
    "cut short or damaged": gzip.compress(CLEAN.encode())[:-9],
    "damaged or cut short, as a parquet file": b"PAR1" + bytes(40),
    "line 4: a row is longer than 16": CLEAN + "x" * (21 << 20),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_damaged_or_ambiguous_table_is_refused_with_the_place_and_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=rf"é\.csv.*{message}"):
        read(saved(tmp_path, FAULTS[message]))


def test_all_bad_cells_are_reported_at_once_up_to_a_limit(tmp_path):
    problems = Problems(limit=3)
    read(saved(tmp_path, CLEAN + "a,many,1,2026-01-01 00:00:00\n" * 10), problems=problems)

    with pytest.raises(InputError, match=r"(?s)10 problems.*line 4.*line 5.*line 6.*and 7 more"):
        problems.raise_if_any()


CELLS = st.text(st.sampled_from('ab,;"\n é#=0'), max_size=6)


@settings(max_examples=60)
@given(rows=st.lists(st.tuples(CELLS, CELLS), max_size=12), separator=st.sampled_from(",;\t"))
def test_any_text_comes_back_as_it_was_written(tmp_path, rows, separator):
    text = io.StringIO()
    numbered = [(str(number), *row) for number, row in enumerate(rows)]
    csv.writer(text, delimiter=separator).writerows([("id", "x", "y"), *numbered])
    names = ["id", "x", "y"]

    batches = open_table(saved(tmp_path, text.getvalue()), names).batches(names)

    assert [
        row for b in batches for row in zip(*(b.text(n).to_pylist() for n in names), strict=True)
    ] == numbered


@pytest.mark.parametrize("batch_bytes", [70_001, 1 << 20])
def test_rows_and_line_numbers_survive_the_cuts_between_batches(tmp_path, batch_bytes):
    rows = [f'{number},"two\nlines, and a ""quote"" {"x" * (number % 90)}"\n' for number in range(20_000)]
    table = open_table(saved(tmp_path, "id,text\n" + "".join(rows)), ["id"])

    batches = list(table.batches(["id"], batch_bytes=batch_bytes))

    assert [value for batch in batches for value in batch.integers("id").to_pylist()] == list(range(20_000))
    assert [line for batch in batches for line in batch.lines()] == list(range(2, 40_002, 2))


@settings(max_examples=150)
@given(at=st.integers(0, len(CLEAN)), cut=st.integers(0, 5), noise=st.binary(max_size=4))
def test_damage_gives_rows_or_our_own_error(tmp_path, at, cut, noise):
    data = CLEAN.encode()
    try:
        assert len(read(saved(tmp_path, data[:at] + noise + data[at + cut :]))) <= 3
    except InputError as error:
        assert error.file.endswith("é.csv")


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("version\tshare\n1.2\t0,5\n1.3\t12,345\n", [0.5, 12.345]),
        ('name,share\n"0,1",12.345\npod,1.250\nother,2.500\n', [12.345, 1.25, 2.5]),
        ("size;share\n0,5;12,345\n", [12.345]),
        ('gpus,share\n"0,1",12.345\n', None),
        ("share\tname\n0,5\ta\n0.5\tb\n12,345\tc\n", None),
    ],
)
def test_a_column_has_its_own_decimal_mark_and_doubt_is_refused(tmp_path, text, shares):
    (batch,) = open_table(saved(tmp_path, text), ["share"]).batches(["share"])

    if shares:
        assert batch.floats("share").to_pylist() == shares
    else:
        with pytest.raises(InputError, match="decimal mark or a thousands mark"):
            batch.floats("share")
