import tarfile

import pyarrow as pa
import pytest

import tailrace
from tailrace import TailraceError, UsageError
from tests.conftest import ROOT

A, B, C = "2026-01-01", "2026-01-02", "2026-01-03"


def test_only_current_versions_count_and_columns_are_united_by_name(home):
    home.publish(A, {"t.parquet": {"n": [100]}})
    home.publish(A, {"t.parquet": {"n": [1], "old": ["x"]}})
    home.publish(B, {"t.parquet": {"new": [True], "n": [2.5]}})
    home.publish("it's", {"t.csv": "n\n3\n"})

    assert home.rows("SELECT partition, n, old, new FROM MINE.T ORDER BY n") == [
        (A, 1, "x", None),
        (B, 2.5, None, True),
        ("it's", 3, None, None),
    ]
    assert home.rows(f"SELECT n, old FROM mine.t WHERE partition = '{B}'") == [(2.5, None)]
    assert home.rows("SELECT count(n) FROM mine.t WHERE partition = 'no such day'") == [(0,)]


ID = 1234567890123456789


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (f"id\n{ID}\n", "ID\n7.0\n", [ID, 7]),
        (f"id\n{ID}\n", "id\n7.5\n", [str(ID), "7.5"]),
        (f"id\n{ID}\n7.5\n", "other\n1\n", [str(ID), "7.5", None]),
        (f"id\n{10**30 + 1}\n", "id\n1e3\n", [10**30 + 1, 1000]),
        (f"id\n{10**40 + 1}\n", "id\n7\n", [str(10**40 + 1), "7"]),
        ([ID, None], [7.0], [ID, None, 7]),
        ([-ID], [1e-9], [str(-ID), "1e-09"]),
        ([2**24 + 1], pa.array([7], pa.float32()), [2**24 + 1, 7]),
        ([ID], "id\n7.0\n", [ID, 7]),
        ([[ID]], [[0.5]], [f"[{ID}]", "[0.5]"]),
        ([2**53], "id\n7.5\n3\n", [2.0**53, 7.5, 3.0]),
    ],
)
def test_no_whole_number_is_rounded_to_unite_two_days(home, first, second, values):
    for day, content in ((A, first), (B, second)):
        home.publish(day, {"t.csv": content} if isinstance(content, str) else {"t.parquet": {"id": content}})

    assert repr([value for _, value in home.rows("SELECT partition, id FROM mine.t")]) == repr(values)


def test_a_day_that_only_lends_its_columns_changes_no_type(home):
    home.publish(A, {"t.parquet": {"id": [ID]}})
    home.publish(B, {"t.parquet": {"id": [0.5], "new": ["x"]}})

    assert home.rows(f"SELECT id, new FROM mine.t WHERE partition = '{A}'") == [(ID, None)]
    assert home.rows("SELECT count(*) FROM query_table('mine.t')") == [(2,)]


def test_held_versions_are_never_read_and_a_rollback_shows(home):
    (home.path / "tailrace.yaml").write_text("checks: {mine: [{figure: copied, max: 1}]}")
    home.publish(A, {"t.csv": "n\n1\n"})
    home.publish(A, {"t.csv": "n\n20\n"})
    for day in (A, B):
        with pytest.raises(TailraceError, match="held"):
            home.publish(day, {"t.csv": "n\n300\n", "u.csv": "n\n1\n"})

    with pytest.raises(TailraceError, match=f"would leave out mine {B} .held."):
        home.rows("FROM mine.t")
    assert home.rows("FROM mine.t", partial=True) == [(A, 20)]
    assert home.rows("SELECT partition, state, copied FROM mine.partitions") == [
        (A, "held", 1),
        (B, "held", None),
    ]
    tailrace.rollback("mine", A, home=home.path)
    assert home.rows(f"FROM mine.t WHERE partition = '{A}'") == [(A, 1)]


def test_a_users_files_are_tables_by_their_names(home):
    one = {"n": [1]}
    files = {"t.parquet": one, "t.csv": "n\n1\n", "parts--a[1].parquet": one, "parts--a1.parquet": {"n": [2]}}
    home.publish(A, files | {"partitions.tsv": "a\tb\n1,2\t3\n", "notes.txt": "no table"})

    assert [name for name, _ in home.rows("")] == [
        'mine."partitions.tsv"',
        "mine.parts",
        'mine."parts/a1"',
        'mine."parts/a[1]"',
        "mine.t",
        'mine."t.csv"',
        "mine.partitions",
    ]
    assert home.rows("SHOW TABLES") == home.rows("")
    assert home.rows("FROM mine.t") == home.rows('FROM mine."parts/a[1]"') == [(A, 1)]
    assert home.rows("SELECT sum(n) FROM mine.parts") == [(3,)]
    assert home.rows('SELECT a, b FROM mine."partitions.tsv"') == [("1,2", 3)]


def test_csv_values_are_not_changed_by_guessing(home):
    many = "gpu,1,1,2026-01-02\n" * 30_000
    home.publish(A, {"t.csv": f"Partition,n,code,day\n{many}#cpu,0.5,007,01/02/2026\n"})
    home.publish(B, {"t.csv": "Partition,n,code,day\n"})
    home.publish(C, {"t.csv": "\n"})

    assert home.rows("FROM mine.t WHERE n < 1") == [(A, "#cpu", 0.5, "007", "01/02/2026")]
    assert home.rows("SELECT count(*) FROM mine.t WHERE partition_1 = 'gpu'") == [(30_000,)]


@pytest.mark.parametrize("text", ["a,b\n1,2\n3\n", "a,b,c\n1,2\n3,4\n", 'a,b\n"x,1\n2,3\n', "\na,b\nx,y\n"])
def test_a_malformed_csv_file_is_named_and_no_row_is_dropped(home, text):
    home.publish(A, {"t.csv": text})

    with pytest.raises(TailraceError, match=r"t\.csv.*header"):
        home.rows("FROM mine.t")


def test_a_feed_has_its_pipelines_declared_tables(home):
    (home.path / "tailrace.yaml").write_text(
        "feeds: {Night-Crawl: {pipeline: declared}, bad: {pipeline: nil}}"
    )
    part = {"n": [5]}
    home.publish(
        A, {"rows.json": '[{"n": 1}]', "parts--a.parquet": part, "parts--x--b.parquet": part}, "Night-Crawl"
    )
    home.publish(B, {"rows.json": "[]"}, "Night-Crawl")

    assert home.rows('FROM "night-crawl".rows') == [(A, 1)]
    assert home.rows('FROM "Night-Crawl".parts') == [(A, 5)]
    with pytest.raises(UsageError, match=r"feeds\.bad"):
        home.rows("FROM bad.rows")


def test_rows_keep_their_partition_whatever_their_columns_are_called(home):
    for number, day in enumerate((A, B, C)):
        home.publish(day, {"t.parquet": {"n": [number]}, "u.parquet": {"File_Index": [2 - number]}})

    assert home.rows("FROM mine.t WHERE partition > '2026-01-01' OR n < 0") == [(B, 1), (C, 2)]
    assert home.rows("FROM mine.t ORDER BY n DESC LIMIT 1") == [(C, 2)]
    assert home.rows("FROM mine.u") == [(A, 2), (B, 1), (C, 0)]


@pytest.mark.parametrize("mistake", ["{pipeline: nil}", "{pipeline: declared, perod: day}", None])
def test_a_mistake_in_a_feeds_settings_hides_none_of_its_data(home, mistake, caplog):
    settings = home.path / "tailrace.yaml"
    settings.write_text("feeds: {Crawl: {pipeline: declared}}\nchecks: {Crawl: [{figure: copied, max: 1}]}")
    for number in (1, 2):
        folder = home.publish(A, {"parts--a.parquet": {"n": [number]}}, "Crawl")
    with pytest.raises(TailraceError, match="held"):
        home.publish(B, {"parts--a.parquet": {"n": [3]}, "parts--b.parquet": {"n": [4]}}, "Crawl")
    settings.write_text(f"feeds: {{Crawl: {mistake}}}" if mistake else "")

    assert tailrace.path("Crawl", A, home=home.path) == folder
    assert len(tailrace.history("Crawl", A, home=home.path)) == 2
    assert tailrace.diff("Crawl", A, home=home.path)["after"] == folder.name
    assert ("Crawl.parts", 1) in home.rows("")
    assert home.rows("FROM crawl.parts", partial=True) == [(A, 2)]
    assert "it is not known which partitions of Crawl are stale" in caplog.text
    with pytest.raises(TailraceError, match=f"would leave out Crawl {B} .held."):
        home.rows("FROM crawl.parts")
    for change, day in ((tailrace.rollback, A), (tailrace.approve, B), (tailrace.reject, B)):
        with pytest.raises(UsageError, match="Crawl"):
            change("Crawl", day, home=home.path)
    assert tailrace.path("Crawl", A, home=home.path) == folder


def test_a_pipeline_that_is_gone_leaves_the_history_but_no_guess_at_its_tables(home):
    folder = home.publish(A, {"parts--a.parquet": {"n": [1]}}, "declared")
    (home.path / "pipelines" / "mine.py").unlink()

    assert tailrace.history("declared", A, home=home.path)[0]["path"] == str(folder)
    assert home.rows("") == []
    with pytest.raises(UsageError, match="no pipeline or feed is called 'declared'"):
        home.rows("FROM declared.parts")


def test_partitions_have_their_states_and_figures(home):
    home.publish(A, {"t.csv": "n\n1\n", "u.csv": "n\n1\n"})
    (home.path / "landing" / "mine" / B).mkdir()
    (home.path / "landing" / "mine" / B / "t.csv").write_text("n\n")

    assert home.rows("SELECT partition, state, rows_out, copied, state_figure FROM mine.partitions") == [
        (A, "published", 2, 2, 1.0),
        (B, "missing", None, None, None),
    ]
    assert home.rows("FROM words.partitions") == []


DAMAGE = {
    "a file is gone": lambda folder: (folder / "t.parquet").unlink(),
    "a file is emptied": lambda folder: (folder / "t.parquet").write_bytes(b""),
    "a file is overwritten": lambda f: (f / "t.parquet").write_bytes(bytes((f / "t.parquet").stat().st_size)),
    "the manifest is gone": lambda folder: (folder / "manifest.json").unlink(),
    "the manifest is cut": lambda folder: (folder / "manifest.json").write_text("{"),
    "the version is gone": lambda folder: folder.rename(folder.parents[3] / "elsewhere"),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_day_is_an_error_unless_it_is_left_out(home, how):
    home.publish(A, {"t.parquet": {"n": [1]}})
    DAMAGE[how](home.publish(B, {"t.parquet": {"n": [2]}}))

    with pytest.raises(TailraceError, match=f"mine {B} is damaged"):
        home.rows("SELECT count(*) FROM mine.t")
    assert home.rows(f"FROM mine.t WHERE partition <> '{B}'") == [(A, 1)]


def test_a_table_function_runs_only_for_the_days_asked_for_and_its_fault_names_the_day(home):
    home.publish(A, {"rows.json": '[{"n": 1}]'}, "declared")
    home.publish(B, {"rows.json": "not JSON"}, "declared")

    assert home.rows(f"FROM declared.rows WHERE partition < '{B}'") == [(A, 1)]
    with pytest.raises(TailraceError, match=f"declared {B}: the table rows cannot be read: JSONDecodeError"):
        home.rows("FROM declared.rows")


def test_every_table_of_the_first_release_can_be_read(tmp_path):
    with tarfile.open(ROOT / "tests/releases/1.0.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    totals = {
        "(SELECT sum(count) FROM words.words)": 33143,
        "(SELECT count(*) FROM traces.graphs)": 128,
        "(SELECT count(*) FROM pods.pods)": 400,
        "(SELECT count(*) FROM pods.nodes)": 40,
        "(SELECT sum(reads) FROM genomics.samples)": 1166,
    }
    names = tailrace.query(home=tmp_path / "workspace").name
    later = {"genomics.identity", "pods.simulation"}  # That release stored nothing for these.
    counts = [f"(SELECT count(*){' + 1' if name in later else ''} FROM {name})" for name in names]

    (row,) = tailrace.query(f"SELECT {', '.join([*totals, *counts])}", home=tmp_path / "workspace").values

    assert list(row[: len(totals)]) == list(totals.values())
    assert {"words.lengths", "traces.edges", "genomics.coverage"} <= set(names) and all(row)
