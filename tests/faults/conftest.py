import json
import shutil
import subprocess

import pytest

import tailrace
from tests import lines
from tests.conftest import ROOT

DAY = "2026-01-05"
PIPELINES = ["traces", "pods", "words", "genomics"]


class Partition:
    """One published partition whose landing files can be swapped between two days' samples."""

    def __init__(self, home, pipeline):
        self.home, self.pipeline = home, pipeline
        self.landing = home / "landing" / pipeline / DAY
        self.dataset = home / "published" / pipeline / DAY
        self.results = {}
        # The two samples differ in size, and the stored versions are counted.
        options = "{accept: [all]}"
        home.mkdir(exist_ok=True)
        (home / "tailrace.yaml").write_text(
            f"keep_replaced_days: 0\nfeeds: {{{pipeline}: {{options: {options}}}}}\n"
        )
        for sample in (2, 1):
            self.land(sample)
            self.run()
            self.results[sample] = self.result()
        assert self.results[1] != self.results[2]

    def land(self, sample):
        self.sample = sample
        shutil.rmtree(self.landing, ignore_errors=True)
        if self.pipeline == "lines":
            self.landing.mkdir(parents=True)
            for name in "ab":
                (self.landing / f"{name}.txt").write_text(f"{name}\n" * sample)
        else:
            shutil.copytree(ROOT / "include" / "samples" / self.pipeline / f"day-{sample}", self.landing)

    def swap(self):
        self.land(3 - self.sample)

    def run(self):
        return tailrace.run(self.pipeline, DAY, home=self.home)

    def state(self):
        return tailrace.status(self.pipeline, home=self.home)[0]["state"]

    def result(self):
        """What the dataset holds, once it has been verified."""
        tailrace.verify(self.dataset)
        manifest = json.loads((self.dataset / "manifest.json").read_text())
        return [entry["path"] for entry in manifest["outputs"]], manifest["rows_out"], manifest["figures"]

    def check_recovers(self):
        assert self.result() in self.results.values()
        assert self.state() != "running"
        self.run()
        assert (self.result(), self.state()) == (self.results[self.sample], "published")
        self.run()  # The run that repairs a link or a ledger's copy removes no version.
        assert list((self.home / "work").iterdir()) == []
        assert len(list((self.dataset.parent / ".versions" / DAY).glob("2*"))) == 2
        assert [path for path in self.home.rglob("*tailrace-*") if "cache" not in path.parts] == []


@pytest.fixture(autouse=True)
def _accept_by_the_settings(monkeypatch):
    monkeypatch.delenv("TAILRACE_TRACES__ACCEPT")  # It would override them.


@pytest.fixture
def partition(request, tmp_path):
    lines.install(tmp_path / "home")
    return Partition(tmp_path / "home", request.param)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("filling a real disk needs the right to mount a small tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
