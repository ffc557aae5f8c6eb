"""Holding, approving and rolling back on an object store, also when they are cut short."""

import itertools
import subprocess
import sys

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.run import Run, new_record
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import list_files
from tailrace.store.run_records import Process
from tests import lines
from tests.cluster.lake import kill, on_each_store
from tests.core.conftest import DAY, prepare, publish
from tests.faults.versions import COMMANDS, Scene
from tests.store.machine import hold_against_the_model

LEDGER, POINTER = r"/\.ledgers/", r"\.current\.json$"


def scene_in(lake, action):
    file = lake.workspace.landing / "lines" / DAY / "a.txt"
    return Scene(lake.home, lambda text: write_bytes(file, text.encode()), action)


def configure(lake, text):
    lines.install(lake.home)
    lake.configure(text)


@on_each_store
@pytest.mark.parametrize(
    ("action", "key"), [("hold", LEDGER), ("approve", LEDGER), ("approve", POINTER), ("rollback", POINTER)]
)
def test_a_kill_before_a_write_leaves_one_whole_current_version(lake, s3, action, key):
    scene = scene_in(lake, action)

    with s3.holding(lambda request: request.matches("PUT", key), passes=False) as hold:
        command = [sys.executable, "-m", "tailrace", *COMMANDS[action], "--home", lake.home]
        lake.children.append(child := subprocess.Popen(command, stderr=subprocess.PIPE))
        hold.wait()
        kill(child)

    scene.check_recovers()


def test_damaged_work_is_made_again_and_a_lost_file_shows(lake):
    scene = scene_in(lake, "rollback")
    run = Run(Workspace(lake.home), new_record("lines", DAY, process=Process.this()))
    prepare(run, Request(DAY, force=True))
    for stage in run.stages.names:
        for number in run.stages.plan(stage):
            run.stages.run_shard(stage, number)
    result = run.work.output / "lines.json"
    write_bytes(result, result.read_bytes().replace(b"2", b"7"))

    publish(run)

    assert scene.current_rows() == 2
    (lake.current("lines", DAY) / "lines.json").unlink()
    assert lake.states() == {("lines", DAY): "damaged"}


def test_a_chain_reads_a_dated_tree_in_place(lake):
    lines.install(lake.home, "shout", lines.SHOUT)
    tree = f"s3://{lake.bucket}/crawl/{{date:%Y/%m/%d}}/news-*.txt"
    configure(
        lake, f"feeds: {{news: {{pipeline: shout, input: '{tree}'}}, loud: {{pipeline: lines, after: news}}}}"
    )
    for name in ("2026/01/05/news-1.txt", "2026/01/05/blog.txt", "2026/01/06/news-1.txt", "other/news-1.txt"):
        write_bytes(lake.root / "crawl" / name, b"one\ntwo\n")

    lake.run("news", DAY)

    assert lake.run("loud", DAY).manifest["figures"] == {"lines": 2}
    assert lake.states() == {
        ("news", DAY): "published",
        ("news", "2026-01-06"): "missing",
        ("loud", DAY): "published",
    }


def test_a_fetched_day_is_uploaded_and_replaced_whole(lake):
    script = 'echo x >> calls; cp calls "$0/$(wc -l < calls).txt"'
    configure(lake, f"feeds: {{lines: {{fetch: [sh, -c, '{script}', '{{folder}}']}}}}")
    lake.run("lines", DAY)

    assert tailrace.run("lines", DAY, refetch=True, home=lake.home).manifest["figures"] == {"lines": 2}
    files = list_files(lake.workspace.landing / "lines" / DAY)
    assert [file.name for file in files] == [".fetched", ".fetched.copy", "2.txt"]


def test_the_store_keeps_to_the_model(lake):
    numbers = itertools.count()

    hold_against_the_model(lambda home: f"s3://{lake.bucket}/{next(numbers)}", examples=2, steps=15)
