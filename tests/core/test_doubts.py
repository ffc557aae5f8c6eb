"""With no settings, a doubtful result is held, and a sound one is not."""

import gzip
import json
import random
from datetime import date, timedelta

import pytest

import tailrace
from tailrace import InputError, TailraceError, UsageError
from tailrace.plan.listing import final_name
from tailrace.runner.publish import Held
from tests import lines
from tests.core.conftest import DAY


def day(number):
    return str(date(2026, 3, 1) + timedelta(days=number - 1))


def publish(lab, number, count):
    lab.land(day(number), a="some words\n" * count)
    return lab.run(day(number))


def test_a_rerun_with_over_a_tenth_fewer_rows_is_held(lab):
    publish(lab, 1, 100)
    publish(lab, 1, 90)

    with pytest.raises(Held, match=r"80 lines, 11\.1 % fewer than the 90") as caught:
        publish(lab, 1, 80)

    assert "accept: [fewer-rows]" in str(caught.value) and "tailrace approve" in str(caught.value)
    assert lab.counts(day(1)) == {"a.txt": 90}


def test_other_options_may_give_fewer_rows(lab):
    lab.run(options={"keep_blank": True})

    assert lab.run(reset_options=True).warnings == []


def test_a_delivery_that_lost_its_rows_and_its_options_file_is_held(lab):
    (options := lab.land(day(1), a="some words\n" * 100) / "options.yaml").write_text("keep_blank: true")
    lab.run(day(1))
    options.unlink()

    with pytest.raises(Held, match="fewer than the 100"):
        publish(lab, 1, 1)


@pytest.mark.parametrize("settings", ["lines: {accept: fewer-rows}", "lines: {accept: all}"])
def test_accepting_a_kind_releases_the_held_version_with_a_warning(lab, settings):
    publish(lab, 1, 100)
    with pytest.raises(Held):
        publish(lab, 1, 10)

    lab.configure(settings)
    released = lab.run(day(1))

    assert not released.recomputed and "[fewer-rows]" in released.warnings[0]


def test_accept_that_is_set_for_one_run_is_kept(lab):
    publish(lab, 1, 100)
    with pytest.raises(Held):
        publish(lab, 1, 10)

    lab.run(day(1), options={"accept": "fewer-rows"})

    assert tailrace.backfill("lines", day(1), dry_run=True, home=lab.home) == []


def test_a_declared_check_replaces_the_default_but_an_empty_result_is_still_held(lab):
    lab.configure("checks: {lines: [{figure: rows_out, max: 500}]}")
    publish(lab, 1, 100)

    assert publish(lab, 1, 10).warnings == []
    lab.land(day(1), a="\n")
    with pytest.raises(Held, match="it has no lines, and the current version has 10"):
        lab.run(day(1))


def test_small_days_are_held_also_in_a_row_and_before_the_earlier_days_have_run(lab):
    for number in (1, 2, 3):
        lab.land(day(number), a="some words\n" * 1000)
    for number in (4, 5, 6):
        lab.land(day(number), a=f"502 Bad Gateway {number}\n")

    for number in (6, 5, 4):
        with pytest.raises(
            Held, match=r"under a fifth of the 10\.7 KiB .* the 3 days before it.*\[small-input\]"
        ):
            lab.run(day(number))


@pytest.mark.parametrize("days", [40, pytest.param(365, marks=pytest.mark.slow)])
def test_weekends_holidays_growth_and_late_files_cause_no_hold(lab, days):
    chance = random.Random(days)
    for number in range(1, days + 1):
        is_quiet = date.fromisoformat(day(number)).weekday() >= 5 or number % 45 in (17, 18)
        count = int(300 * 1.004**number * chance.uniform(0.8, 1.2) / (3 if is_quiet else 1))
        assert publish(lab, number, count).warnings == []
        if chance.random() < 0.1:
            lab.land(day(number), late="late words\n" * 20)
            assert lab.run(day(number)).warnings == []


def test_files_that_arrive_unread_make_the_day_stale_and_moving_them_away_releases_it(lab):
    good = lab.run().path
    (lab.land() / "more.log").write_text("not recognised\n" * 9)

    assert lab.detail() == "more.log, which is not read, is new"
    with pytest.raises(Held, match=r"more\.log.*\[unread-files\]"):
        lab.run()
    (lab.land() / "more.log").unlink()

    assert lab.run().path == good and lab.states() == {DAY: "published"}


@pytest.mark.parametrize("pattern", ["in/{date}/news-*.txt", "in/{date}/**/*.txt"])
def test_files_that_miss_the_pattern_by_a_compression_ending_are_a_doubt(lab, pattern):
    lab.configure(f"feeds: {{news: {{pipeline: lines, input: '{pattern}'}}}}")
    (folder := lab.home / "in" / DAY).mkdir(parents=True)
    (folder / "news-0.txt").write_text("one\n")
    (folder / "news-0.txt.gz").write_bytes(gzip.compress(b"one\n"))
    assert tailrace.run("news", DAY, home=lab.home).warnings == []

    (folder / "news-1.txt.gz").write_bytes(gzip.compress(b"two\n"))

    with pytest.raises(Held, match=r"news-1\.txt\.gz.*\[unread-files\]"):
        tailrace.run("news", DAY, home=lab.home)


def test_a_day_whose_only_file_is_compressed_now_is_not_taken_for_one_with_no_data(lab):
    lab.configure("feeds: {news: {pipeline: lines, input: 'in/{date}.txt'}}")
    (lab.home / "in").mkdir()
    (lab.home / "in" / f"{DAY}.txt.gz").write_bytes(gzip.compress(b"one\n"))

    assert [status["state"] for status in tailrace.status("news", home=lab.home)] == ["missing"]
    with pytest.raises(InputError, match=rf"It holds {DAY}\.txt\.gz"):
        tailrace.run("news", DAY, home=lab.home)


@pytest.mark.parametrize(
    ("name", "final"),
    [
        (".part-1.txt.Xk29fQ", "part-1.txt"),
        (".part-1.txt.abcdef", "part-1.txt"),
        (".README.Xk29fQ", "README"),
        ("a.txt.filepart", "a.txt"),
        ("a.txt._COPYING_", "a.txt"),
        ("a.txt_.gstmp", "a.txt"),
        ("_temporary", ""),
        (".vscode.config", None),
        (".DS_Store", None),
        ("part-1.txt", None),
    ],
)
def test_copiers_temporary_files_are_known(name, final):
    assert final_name(name) == final


@pytest.mark.parametrize("source", ["", "input: 'landing/news/{date}/part-*.txt'"])
def test_a_run_does_not_start_beside_rsyncs_temporary_file(lab, source):
    lab.configure(f"feeds: {{news: {{pipeline: lines, {source}}}}}")
    (folder := lab.home / "landing" / "news" / DAY).mkdir(parents=True)
    for name in ("part-0.txt", ".part-1.txt.Xk29fQ"):
        (folder / name).write_text(name)

    with pytest.raises(InputError, match="Xk29fQ is still being written"):
        tailrace.run("news", DAY, home=lab.home)


def test_one_feed_can_require_a_success_file(lab):
    lab.configure("feeds: {lines: {require_success: yes}}")
    with pytest.raises(InputError, match="no _SUCCESS file yet"):
        lab.run()

    (lab.land() / "_SUCCESS").touch()

    assert lab.run().recomputed


def test_a_change_can_be_measured_against_the_same_weekday(lab):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.2, against: weekday}]}")
    for number in range(1, 15):
        publish(lab, number, 30 if number % 7 < 2 else 100)

    with pytest.raises(Held, match="median of 30 over the last 2 good days on that day of the week"):
        publish(lab, 15, 100)


def test_an_added_max_change_shows_at_once_and_a_backfill_stores_it(lab):
    publish(lab, 1, 100)
    publish(lab, 2, 30)

    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")

    assert "above the max_change of 0.5" in lab.warnings(day(2))[0]
    assert [one["partition"] for one in tailrace.backfill("lines", day(1), dry_run=True, home=lab.home)] == [
        day(1),
        day(2),
    ]


def test_later_checks_are_made_again_when_an_earlier_day_changes(lab):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    publish(lab, 1, 40)
    with pytest.raises(Held):
        publish(lab, 2, 100)

    publish(lab, 1, 95)

    assert lab.states()[day(2)] == "published" and lab.warnings(day(2)) == []


def test_a_comparison_is_made_again_when_the_day_before_arrives(tmp_path):
    def compared_with(partition, text):
        (tmp_path / f"{partition}.txt").write_text(text)
        tailrace.run("words", partition, input=tmp_path / f"{partition}.txt", home=tmp_path)
        ledger = json.loads((tmp_path / "published/words/.ledgers" / f"{day(3)}.json").read_text())
        return [version["review"]["comparison"]["compared_with"] for version in ledger["versions"].values()]

    assert compared_with(day(3), "the mill") == [None]
    assert compared_with(day(1), "the river") == [day(1)]
    assert compared_with(day(2), "the wheel") == [day(2)]


TABLE = """
from tailrace.sdk import per_file

@per_file("*.txt")
def lines(file, output):
    (output / f"{file.stem}[1].csv").write_text(file.read_text())
"""


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        ("elm,99\noak,12\nash,98", r"must be at least 70, and is not in 1 of 3 rows: 'oak' has 12\."),
        ("elm,99\noak,", "'oak' has no number"),
        ("", "the table has no rows"),
    ],
)
def test_a_check_on_a_table_looks_at_every_row(lab, rows, finding):
    lines.install(lab.home, source=TABLE)
    lab.configure("checks: {lines: [{table: 'a[1]', figure: mapped, min: 70}]}")
    lab.land(day(1), a="sample,mapped\nelm,70\n")
    lab.land(day(2), a=f"sample,mapped\n{rows}\n")

    assert lab.run(day(1)).warnings == []
    with pytest.raises(Held, match=finding):
        lab.run(day(2))


@pytest.mark.parametrize("key", ["LINES", "line", "something_else"])
def test_checks_under_a_name_that_is_no_feed_stop_the_runs_that_they_might_mean(lab, key):
    lab.configure(f"checks: {{{key}: [{{figure: lines, min: 9}}]}}")

    with pytest.raises(UsageError, match=f"checks: unknown key '{key}'"):
        lab.run()


@pytest.mark.parametrize(
    "command", ['"./export --token s3cr3t {folder}"', 'TOKEN=s3cr3t, ./export, "{folder}"']
)
def test_a_mistyped_fetch_puts_no_secret_in_a_message_or_a_record(lab, caplog, command):
    caplog.set_level("INFO")
    lab.configure(f"feeds: {{news: {{pipeline: lines, fetch: [{command}]}}}}")

    with pytest.raises(UsageError, match="must be a program alone") as caught:
        tailrace.run("news", DAY, home=lab.home)

    records = [file.read_text() for file in (lab.home / "state" / "runs").rglob("*.json")]
    assert records and "s3cr3t" not in str([caught.value, caplog.text, records])


def test_a_total_is_refused_if_it_lacks_a_failed_day_and_names_what_else_it_lacks(lab, caplog):
    lines.install(lab.home, source=TABLE.replace("[1]", ""))
    for number in (1, 3, 5):
        lab.land(day(number), a="n\n1\n")
        lab.run(day(number))
    lab.land(day(3), a="n\n1\n2\n")
    (lab.land(day(4)) / "a.txt").write_bytes(b"\xff")
    with pytest.raises(TailraceError):
        lab.run(day(4))
    total = "SELECT sum(n) FROM lines.a WHERE partition >= '2026-03'"

    with pytest.raises(TailraceError, match=rf"would leave out lines {day(4)} \(failed\)"):
        tailrace.query(total, home=lab.home)

    assert tailrace.query(total, partial=True, home=lab.home).iloc[0, 0] == 3
    assert (
        f"has no data for {day(2)}" in caplog.text and f"has an outdated version of {day(3)}" in caplog.text
    )
    assert tailrace.query(f"{total} AND partition <> '{day(4)}'", home=lab.home).iloc[0, 0] == 3


def test_a_mistake_in_a_feeds_checks_hides_none_of_its_data(lab):
    current = lab.run().path
    lab.configure("checks: {LINES: [{figure: rows_out, min: 1}]}")

    assert tailrace.path("lines", DAY, home=lab.home) == current
