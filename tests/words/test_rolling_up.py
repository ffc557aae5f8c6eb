import shutil
from dataclasses import replace

import pytest

import tailrace
from tailrace import InputError, words
from tailrace.sdk.contract import SourceDataset
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.words.pipeline import PIPELINE
from tests.words.corpus import contents, profile, published, rows, saved

FEEDS = """
feeds:
  news: {pipeline: words, input: "crawl/{date}/*", options: {near_duplicates: 0.8}}
  recent: {pipeline: words, after: news, window: 3}
  fresh: {pipeline: words_clean, after: news, window: 2}
"""
OPTIONS = {"group_column": "language", "ngrams": 3, "top_ngrams": 1000, "near_duplicates": 0.8}


def rolled_up(sources, out):
    with direct_job(words.WordsOptions(), [], out) as job:
        run_stages(PIPELINE.rollup, replace(job, sources=sources))
    return SourceDataset("words", out.name, out, {"options": sources[-1].manifest["options"]})


def test_a_roll_up_equals_one_run_on_all_of_its_files(samples, tmp_path):
    options = OPTIONS | {
        "test_sets": str(
            saved(tmp_path, "test.txt", "We use cookies to improve your experience. Accept all cookies")
        )
    }
    for day in (1, 2, 3):
        shutil.copytree(samples / f"words/day-{day}", tmp_path / f"in/2026-03-0{day}")
    days = [published(tmp_path, day, tmp_path / f"in/2026-03-0{day}", **options) for day in (1, 2, 3)]
    whole = profile(tmp_path / "in", tmp_path / "whole", **options)
    (tmp_path / "in").rename(tmp_path / "archived")

    month = rolled_up(days, tmp_path / "month")
    in_steps = rolled_up([rolled_up(days[:2], tmp_path / "week"), days[2]], tmp_path / "in-steps")

    assert contents(month.folder) == contents(in_steps.folder) == contents(whole)
    (tmp_path / "archived").rename(tmp_path / "in")
    assert words.find(month.folder, "flood warning") == words.find(whole, "flood warning")
    assert words.duplicates(month.folder) == words.duplicates(whole)


def test_days_that_do_not_add_up_are_refused(tmp_path):
    folders = [saved(tmp_path, f"{day}/a.txt", f"day {day}").parent for day in (1, 2)]
    first, second = published(tmp_path, 1, folders[0]), published(tmp_path, 2, folders[1], tokenizer="kit")

    with pytest.raises(InputError, match="made with the kit tokenizer"):
        rolled_up([first, second], tmp_path / "out")
    with pytest.raises(DoubtfulResult, match="counted twice"):
        rolled_up([rolled_up([first], tmp_path / "window"), first], tmp_path / "out")


def test_feeds_add_up_a_window_and_clean_each_day_against_it_in_any_order(tmp_path):
    saved(tmp_path, "tailrace.yaml", FEEDS)
    days = {
        "2026-03-01": "one\nboth\nmore words\n",
        "2026-03-02": "both\nnew\n",
        "2026-03-03": "one\nnew\nlast\n",
    }
    for day, text in days.items():
        saved(tmp_path, f"crawl/{day}/a.txt", text)
        tailrace.run("news", day, home=tmp_path)

    third = tailrace.run("fresh", "2026-03-03", home=tmp_path).path
    second = tailrace.run("fresh", "2026-03-02", home=tmp_path).path
    recent = tailrace.run("recent", "2026-03-03", home=tmp_path).path

    assert [(day / "clean/a.txt").read_text() for day in (second, third)] == ["new\n", "one\nlast\n"]
    assert rows(third, "removed") == [("a.txt", 2, "duplicate", "news/2026-03-02/a.txt", 2)]
    assert contents(recent) == contents(profile(tmp_path / "crawl", tmp_path / "all", near_duplicates=0.8))
    assert len(words.find(recent, "one").documents) == 2
