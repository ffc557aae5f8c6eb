"""Feeds: inputs in place, fetching, chains and named partitions."""

import json
import os
import time
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tailrace
from tailrace import InputError, TailraceError, TransientError, UsageError
from tailrace.config.patterns import Pattern, match_step, partition_of
from tailrace.config.periods import Period
from tailrace.config.workspace import Workspace
from tailrace.plan.status import partition_states
from tailrace.plan.upkeep import arrived_partitions
from tailrace.runner.publish import Held
from tailrace.runner.upkeep import queue_late_partitions
from tests import lines
from tests.core.conftest import DAY

DAYS = Period("day", ZoneInfo("UTC"))


def write(lab, name, text="x\n"):
    path = lab.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - 3600,) * 2)
    return path


def run(lab, feed="news", day=DAY, **arguments):
    return tailrace.run(feed, day, home=lab.home, **arguments)


def states(lab, feed="news"):
    return {s["partition"]: s["state"] for s in tailrace.status(feed, home=lab.home)}


def counts(result):
    return json.loads((result.path / "lines.json").read_text())


def news_reads(lab, pattern, more=""):
    lab.configure(f"feeds:\n  news: {{pipeline: lines, input: '{pattern}'}}\n{more}")


@pytest.mark.parametrize(
    ("pattern", "read", "left"),
    [
        ("in/{date:%Y/%m/%d}/news-*.txt", ["in/2026/01/05/news-1.txt"], ["in/2026/01/05/blog.txt"]),
        ("in/{date}", ["in/2026-01-05/a.txt", "in/2026-01-05/deep/b.txt"], ["in/2026-01-05x/c.txt"]),
        ("in/{date:%Y%m%d}.txt", ["in/20260105.txt"], ["in/20261305.txt", "in/notes.txt"]),
        ("in/news-{date}-*.txt", ["in/news-2026-01-05-a.txt", "in/news-2026-01-05-b.txt"], ["in/x.part"]),
        (
            "in/*/day={date:%y.%j}/*.txt",
            ["in/eu/day=26.005/a.txt", "in/us/day=26.005/a.txt"],
            ["in/eu/a.txt"],
        ),
        (
            "in/{date:%Y}/{date:%d %b}/**/*.txt",
            ["in/2026/05 Jan/a.txt", "in/2026/05 Jan/x/y/b.txt"],
            ["in/a.txt"],
        ),
        (
            "in 100%/{date}/part-[0-4].txt",
            ["in 100%/2026-01-05/part-1.txt"],
            ["in 100%/2026-01-05/part-7.txt"],
        ),
    ],
)
def test_a_pattern_finds_its_days_and_their_files(lab, pattern, read, left):
    news_reads(lab, pattern)
    for name in read + left:
        write(lab, name, name)
    assert states(lab) == {DAY: "missing"}

    result = run(lab)

    assert [entry["path"] for entry in result.manifest["inputs"]] == read
    assert (result.warnings, states(lab)) == ([], {DAY: "published"})
    write(lab, read[0], "changed\n")
    assert states(lab) == {DAY: "stale"}


@given(
    st.dates(date(1970, 1, 1), date(2068, 12, 31)),
    st.sampled_from(["%Y/%m/%d", "%y%m%d", "%Y/%j", "%d.%B.%Y", "%F"]),
)
def test_a_day_is_read_back_from_its_path(day, form):
    pattern, fields = Pattern.parse(f"/data/x{{date:{form}}}y"), {}

    for step, name in zip(pattern.steps, pattern.steps_for(str(day), DAYS), strict=True):
        ((_, found),) = match_step(step, [name])
        fields |= found

    assert partition_of(fields, DAYS) == str(day)


def test_finding_days_lists_only_what_the_pattern_names(lab, monkeypatch):
    news_reads(lab, "in/{date:%Y/%m/%d}/*.txt")
    for name in ("in/2026/01/05/a.txt", "in/other/deep/a.txt", "in/2026/other/a.txt"):
        write(lab, name)
    listed = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: listed.append(str(path)) or real(path))

    assert states(lab) == {DAY: "missing"}
    assert any("2026/01/05" in path for path in listed) and not any("other" in path for path in listed)


def test_a_run_refuses_a_file_that_is_still_arriving_under_the_pattern(lab):
    news_reads(lab, "in/{date}/news-*.txt")
    write(lab, f"in/{DAY}/news-1.txt")
    write(lab, f"in/{DAY}/news-2.txt.part")

    with pytest.raises(InputError, match=r"news-2\.txt\.part is still being written"):
        run(lab)


def test_a_matching_link_that_leads_nowhere_is_not_passed_over(lab):
    news_reads(lab, "in/{date}/news-*.txt")
    write(lab, f"in/{DAY}/news-1.txt").with_name("news-2.txt").symlink_to("unmounted")

    with pytest.raises(InputError, match=r"news-2\.txt: this link leads nowhere"):
        run(lab)


def test_feeds_of_one_pipeline_have_their_own_options_and_datasets(lab):
    lab.configure("feeds: {all-lines: {pipeline: lines, options: {keep_blank: yes}}}")
    write(lab, f"landing/all-lines/{DAY}/a.txt", "one\n\n")

    result = run(lab, "all-lines")

    assert counts(result) == {"a.txt": 2} and counts(lab.run()) == {"a.txt": 2, "b.txt": 1}
    assert (result.manifest["feed"], result.manifest["pipeline"]) == ("all-lines", "lines")
    assert result.manifest["option_sources"] == {"keep_blank": "tailrace.yaml: feeds.all-lines.options"}
    assert list((lab.home / "work").iterdir()) == []


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("bad: {pipeline: line}", "feeds.bad: pipeline: no pipeline is called 'line'"),
        ("bad: {pipeline: lines, inptu: x}", "feeds.bad: unknown key 'inptu'. Did you mean input"),
        ("bad: {pipeline: lines, input: '/data/{date:%Y}'}", "feeds.bad: input: it needs either"),
        ("bad: {pipeline: lines, input: '/data/**/{date}'}", "would walk the whole tree"),
        ("bad: {pipeline: lines, input: '/data/{day}'}", "'{day}' is none of"),
        ("bad: {pipeline: lines, fetch: ./export}", "no shell reads it"),
        ("bad: {pipeline: lines, fetch: [x], after: lines}", "both fetch and after"),
        ("bad: {pipeline: lines, options: {blank: 1}}", "feeds.bad.options: unknown key 'blank'"),
        ("bad: {pipeline: lines, after: nothing}", "no feed is called 'nothing'"),
        ("bad: {pipeline: lines, after: b}, b: {pipeline: lines, after: bad}", "cycle: bad -> b -> bad"),
        ("bad: {pipeline: lines, input: '/d/{partition}*.txt'}", "right beside a glob"),
        ("bad: {pipeline: lines, input: '/d/{date}/**/a/**/b'}", "only once"),
        ("bad: {pipeline: lines, fetch: [./x, {date}]}", "put quotes around"),
        ("bad: {pipeline: lines, options: {keep_blank: often}}", "feeds.bad.options: keep_blank is 'often'"),
        ("bad: {input: '/d/{date}'}", "it needs the key pipeline"),
        ("bad: lines", "feeds.bad: expected `key: value`"),
        ("upkeep: {pipeline: lines}", "the name upkeep is already in use"),
        ("pods: {pipeline: lines}", "the name pods is already in use"),
        ("a/b: {pipeline: lines}", "cannot be a name"),
    ],
)
def test_a_mistake_in_one_feed_is_reported_with_its_key_and_stops_no_other(lab, entry, message):
    lab.configure(f"feeds: {{{entry}}}")
    write(lab, f"landing/bad/{DAY}/a.txt")

    with pytest.raises(UsageError) as caught:
        run(lab, entry.partition(":")[0])

    assert message in str(caught.value)
    assert str(caught.value) in [problem.message for problem in Workspace(lab.home).problems]
    assert (
        lab.run().recomputed and states(lab, "lines") == {DAY: "published"} and tailrace.status(home=lab.home)
    )


def fetches(lab, script, more=""):
    lab.configure(
        "feeds:"
        f" {{news: {{pipeline: lines, fetch: [./export, '{{date}}', '{{folder}}', '$HOME;{{x}}'], {more}}}}}"
    )
    write(lab, "export", f"#!/bin/sh\necho $1 >> calls\n{script}\n").chmod(0o755)


def test_a_day_is_fetched_once_and_again_only_on_request(lab, caplog):
    caplog.set_level("INFO")
    fetches(lab, 'echo "$3" > "$2/$(wc -l < calls).txt"; echo "said $1" >&2')

    first, _, _ = run(lab), run(lab), run(lab, force=True)

    assert counts(first) == {"1.txt": 1} and f"fetch: said {DAY}" in caplog.text
    assert (lab.home / "landing" / "news" / DAY / "1.txt").read_text() == "$HOME;{x}\n"
    assert counts(run(lab, refetch=True)) == {"2.txt": 1}


@pytest.mark.parametrize(
    ("script", "message"),
    [("exit 3", "exited with 3"), ("sleep 30 & sleep 30", "had not ended after 0.01 minutes")],
)
def test_a_failed_fetch_leaves_no_folder_and_can_be_retried(lab, script, message):
    fetches(lab, f'echo half > "$2/a.txt"; {script}', "fetch_minutes: 0.01")

    with pytest.raises(TransientError, match=message):
        run(lab)

    assert list((lab.home / "landing" / "news").iterdir()) == [] and states(lab) == {DAY: "failed"}


def test_fetching_never_loses_a_persons_files_or_the_days_only_copy(lab, caplog):
    fetches(lab, '[ -e empty ] || echo new > "$2/$(wc -l < calls).txt"')
    write(lab, f"landing/news/{DAY}/mine.txt")
    assert counts(run(lab)) == {"mine.txt": 1}
    run(lab, refetch=True)
    write(lab, f"landing/news/{DAY}/3.txt", "mine\ntoo\n")

    assert counts(run(lab, refetch=True)) == {"2.txt": 1, "3.txt": 2, "mine.txt": 1}
    (lab.home / "calls").write_text("1\n2\n")
    assert counts(run(lab, refetch=True, options={"accept": "fewer-rows"})) == {"3.txt": 2, "mine.txt": 1}
    assert "these are not as they were fetched, so they stay: 3.txt" in caplog.text
    (lab.home / "calls").write_text("1\n")
    run(lab, refetch=True)
    write(lab, "empty")
    with pytest.raises(TailraceError, match="wrote no file this time"):
        run(lab, refetch=True)
    assert counts(run(lab, force=True)) == {"2.txt": 1, "3.txt": 2, "mine.txt": 1}


def test_days_that_were_never_fetched_are_missing_for_a_backfill(lab):
    fetches(lab, '[ "$1" = 2026-01-06 ] || echo x > "$2/a.txt"')
    run(lab)
    with pytest.raises(InputError, match="no data here"):
        run(lab, day="2026-01-06")
    workspace = Workspace(lab.home)

    found = partition_states(workspace, "news", (date(2026, 1, 4), date(2026, 1, 6)))

    assert [(status.partition, status.needs_a_run) for status in found] == [
        ("2026-01-04", True),
        (DAY, False),
        ("2026-01-06", True),  # A fetch that wrote nothing is not final.
    ]


@pytest.fixture
def chain(lab):
    lines.install(lab.home, "shout", lines.SHOUT)
    lab.configure(
        "checks: {shout: [{figure: letters, min: 3}]}\nfeeds: {news: {pipeline: lines, after: shout}}"
    )
    write(lab, f"landing/shout/{DAY}/a.txt", "one\n")
    return lab


def test_a_chained_feed_follows_its_sources_current_version_and_never_a_held_one(chain):
    with pytest.raises(InputError, match="shout has not published this partition"):
        run(chain)
    run(chain, "shout")
    assert states(chain) == {DAY: "missing"}
    assert (counts(result := run(chain)), result.warnings) == ({"a.txt": 1}, [])

    write(chain, f"landing/shout/{DAY}/a.txt", "\n")
    with pytest.raises(Held):
        run(chain, "shout")
    assert states(chain) == {DAY: "stale"} and not run(chain).recomputed
    assert tailrace.status("news", home=chain.home)[0]["detail"] == f"its source shout {DAY} is held"

    tailrace.approve("shout", DAY, home=chain.home)
    assert states(chain) == {DAY: "stale"}
    tailrace.rollback("shout", DAY, home=chain.home)
    assert states(chain) == {DAY: "published"}


def test_a_chained_feed_is_not_left_green_when_its_source_has_no_files_any_more(chain):
    run(chain, "shout")
    run(chain)
    lines.install(chain.home, "shout", lines.SHOUT.replace("    (output /", "    # (output /"))
    with pytest.raises(Held):
        run(chain, "shout")
    tailrace.approve("shout", DAY, home=chain.home)

    assert states(chain) == {DAY: "stale"}
    with pytest.raises(InputError, match="no input found"):
        run(chain)


@pytest.mark.parametrize("damage", ["", "TWO\n"])
def test_a_chained_feed_refuses_a_damaged_source(chain, damage):
    (run(chain, "shout").path / "a.txt").write_text(damage)

    with pytest.raises(TailraceError, match="does not match its manifest"):
        run(chain)


def test_named_partitions_are_picked_up_when_complete_and_in_landing_only_if_asked(lab):
    news_reads(lab, "in/run_{partition}/*.txt")
    for name in ("in/run_17/a.txt", "in/run_18/a.txt", "in/run_18/b.txt.tmp", "landing/lines/pilot/a.txt"):
        write(lab, name)
    workspace = Workspace(lab.home)
    assert arrived_partitions(workspace, workspace.feed("news")) == ["17"]

    lab.configure("pick_up_named_folders: yes")
    workspace = Workspace(lab.home)

    assert arrived_partitions(workspace, workspace.feed("lines")) == ["pilot"]


def test_a_late_day_is_found_through_the_pattern(lab):
    news_reads(lab, "in/{date}/*.txt")
    yesterday = str(Workspace(lab.home).today() - timedelta(days=1))
    write(lab, f"in/{yesterday}/a.txt")

    workspace = Workspace(lab.home)
    assert queue_late_partitions(workspace, workspace.feed("news")) == [yesterday]


def test_a_mistyped_partition_gets_a_suggestion_and_leaves_no_trace(lab):
    with pytest.raises(InputError, match=f"Did you mean {DAY}"):
        lab.run("2026-1-5")

    assert lab.states() == {DAY: "missing"}


@pytest.mark.parametrize(
    ("pattern", "file", "marker"),
    [
        ("in/{date}/news.txt", f"in/{DAY}/news.txt", f"in/{DAY}"),
        ("in/*/{date}/*.txt", f"in/eu/{DAY}/a.txt", f"in/eu/{DAY}"),
        ("in/{date}/sub/*.txt", f"in/{DAY}/sub/a.txt", f"in/{DAY}"),
        ("in/{date}/sub/*.txt", f"in/{DAY}/sub/a.txt", f"in/{DAY}/sub"),
    ],
)
def test_require_success_looks_in_the_days_folder(lab, pattern, file, marker):
    news_reads(lab, pattern, "require_success: yes")
    write(lab, file)
    with pytest.raises(InputError, match="no _SUCCESS file yet"):
        run(lab)

    write(lab, f"{marker}/_SUCCESS", "")

    assert run(lab).recomputed


def test_feeds_may_share_settings_through_a_yaml_merge(lab):
    lab.configure(
        "feeds:\n  a: &base {pipeline: lines, fetch_minutes: 1}\n  news: {<<: *base, fetch_minutes: 2}"
    )

    feed = Workspace(lab.home).feed("news")

    assert (feed.pipeline.name, feed.fetch_minutes) == ("lines", 2)
