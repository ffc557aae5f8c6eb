import csv
import io
import json

import pyarrow.parquet as pq
import pytest

import tailrace as api

DAY = "2026-01-01"
WORDS = ['say "é",\nthen', "=1+1", "-5", "\x1b[2J"]
ROWS = [{"word": word, "total": 2**60 + 1} for word in WORDS]
SQL = "SELECT word, sum(n) OVER (PARTITION BY word) AS total FROM mine.t ORDER BY position;"


@pytest.fixture(scope="module")
def query(module_home, tailrace):
    module_home.publish(DAY, {"t.parquet": {"word": WORDS, "n": [2**60 + 1] * 4, "position": range(4)}})
    return lambda *arguments, **options: tailrace("query", *arguments, "--home", module_home.path, **options)


def test_the_table_has_a_line_for_each_row_and_cannot_steer_the_terminal(query):
    lines = query("-", input=SQL).stdout.splitlines()

    assert lines[0].split() == ["WORD", "TOTAL"] and len(lines) == 5
    assert lines[4].split() == [r"\x1b[2J", str(2**60 + 1)]


def test_json_parquet_and_frames_are_exact(query, module_home, tmp_path):
    query(SQL, "-o", tmp_path / "it's.parquet")
    query(SQL, "-o", tmp_path / "rows.json")

    assert list(map(json.loads, query(SQL, "--json").stdout.splitlines())) == ROWS
    assert json.loads((tmp_path / "rows.json").read_text()) == ROWS
    assert pq.read_table(tmp_path / "it's.parquet").to_pylist() == ROWS
    assert api.query(SQL, home=module_home.path).to_dict("records") == ROWS


def test_json_has_no_nan(query):
    assert query("SELECT 'nan'::DOUBLE AS x", "--json").stdout == '{"x":null}\n'


def test_csv_keeps_a_formula_from_running_and_says_so(query):
    result = query(SQL, "--csv")

    words = [row["word"] for row in csv.DictReader(io.StringIO(result.stdout))]
    assert words == [WORDS[0], "'=1+1", "-5", WORDS[3]]
    assert "before 1 cell " in result.stderr


def test_a_header_is_guarded_like_a_cell_and_raw_turns_both_off(query):
    sql = """SELECT '@a' AS "=1+1", NULL::VARCHAR AS "-5", '=b'::BLOB AS c"""

    guarded, raw = query(sql, "--csv"), query(sql, "--csv", "--raw")

    assert guarded.stdout == "'=1+1,-5,c\n'@a,,'=b\n" and "before 3 cells" in guarded.stderr
    assert (raw.stdout, raw.stderr) == ("=1+1,-5,c\n@a,,=b\n", "")


def test_a_failed_query_leaves_the_earlier_file(query, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")

    assert (
        "Conversion Error"
        in query("SELECT word::INT FROM mine.t", "-o", tmp_path / "out.csv", status=2).stderr
    )
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_it_does_not_write_over_a_dataset_or_guess_a_format(query, module_home, tmp_path):
    assert (
        "only runs" in query(SQL, "-o", module_home.path / f"published/mine/{DAY}/t.parquet", status=2).stderr
    )
    assert ".parquet" in query(SQL, "-o", tmp_path / "out.xlsx", status=2).stderr


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM mine.absent", r"called 'mine.absent'.\nThe tables are:\n  mine.t, mine.partitions$"),
        ("FROM absent.t", "The tables are"),
        ("FROM sql", "The tables are"),
        ("FROM words.words", "The tables are"),
        ("SELECT absent FROM mine.t", '"absent" not found'),
        ("SELEC 1", "syntax error"),
        ("SELECT 1; SELECT 2", "one query"),
        ("CREATE TABLE t AS SELECT 1", "only reads"),
        ("SELECT '\udc80'", "UTF-8"),
    ],
)
def test_a_mistake_is_explained(query, module_home, sql, message):
    with pytest.raises(api.UsageError, match=message):
        module_home.rows(sql)


def test_extensions_are_never_fetched(module_home):
    settings = (
        "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    )

    assert module_home.rows(settings) == [(False, False)]


def test_a_query_of_parquet_files_imports_nothing_heavy(query):
    imported = query(SQL, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()

    assert "duckdb" in imported and not {"numpy", "pandas", "pyarrow", "sqlalchemy"} & set(imported)


def test_a_workspace_that_is_not_there_is_an_error(tailrace, tmp_path):
    assert "no workspace here" in tailrace("query", "--home", tmp_path / "absent", status=2).stderr
