import json

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.advance import Done, advance, drive
from tailrace.runner.run import Run, new_record
from tailrace.store.run_records import Process
from tests import lines

DAY = "2026-01-05"


def prepare(run, request):
    """Take a run as far as its first shards."""
    run.request = request
    advance(run, through=run.feed.pipeline.stages[0].name)
    assert run.record.action == "build"
    return run


def publish(run):
    assert drive(run, patience=600) == Done()


class Lab:
    """A workspace with the `lines` pipeline."""

    def __init__(self, home):
        self.home = home

    def land(self, day=DAY, **files):
        folder = self.home / "landing" / "lines" / day
        folder.mkdir(parents=True, exist_ok=True)
        for stem, text in files.items():
            (folder / f"{stem}.txt").write_text(text)
        return folder

    def configure(self, text):
        (self.home / "tailrace.yaml").write_text(text)

    def run(self, day=DAY, **arguments):
        return tailrace.run("lines", day, home=self.home, **arguments)

    def begin(self, day=DAY, **request):
        """A run that is prepared, for the test to take step by step."""
        run = Run(Workspace(self.home), new_record("lines", day, process=Process.this()))
        return prepare(run, Request(day, **request))

    def counts(self, day=DAY):
        return json.loads((self.published(day) / "lines.json").read_text())

    def published(self, day=DAY):
        return self.home / "published" / "lines" / day

    def versions(self, day=DAY):
        return sorted((self.home / "published" / "lines" / ".versions" / day).glob("2*"))

    def states(self):
        return {status["partition"]: status["state"] for status in tailrace.status("lines", home=self.home)}

    def status(self, day=DAY):
        return next((s for s in tailrace.status("lines", home=self.home) if s["partition"] == day), {})

    def detail(self, day=DAY):
        return self.status(day).get("detail", "")

    def warnings(self, day=DAY):
        return self.status(day)["warnings"]

    def history(self, day=DAY):
        return tailrace.history("lines", day, home=self.home)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path / "the lab's ÉTL")
    lines.install(lab.home)
    lab.land(a="one\n\ntwo\n", b="three\n")
    return lab
