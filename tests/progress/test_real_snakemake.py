"""The monitor beside a real Snakemake, which lives in an environment of its own."""

import json
import subprocess

import pytest

from benchmarks.progress_snakemake import SNAKEMAKE
from tailrace.progress import SnakemakeLog
from tests.progress.test_monitor import following

pytestmark = pytest.mark.skipif(not SNAKEMAKE, reason="snakemake is neither in .tools/snakemake nor on PATH")

SNAKEFILE = """
rule all:
    input: expand("aligned/{sample}", sample=["a", "b"])
rule fetch:
    output: "raw/{sample}"
    shell: "touch {output}"
rule align:
    input: "raw/{sample}"
    output: "aligned/{sample}"
    log: "logs/{sample}.log"
    retries: 1
    shell:
        '''
        until [ -e go ]; do sleep 0.05; done
        [ {wildcards.sample} = a ] || cat mended 2> {log}
        touch {output}
        '''
"""
COMMAND = [SNAKEMAKE, "--cores", "2", "--keep-going", "--scheduler", "greedy"]


def test_a_run_is_followed_from_before_its_start_to_its_failure_and_on_to_its_rerun(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    with (
        following("-f", "json", "--wait-for-log", 300, tmp_path) as process,
        subprocess.Popen(COMMAND, cwd=tmp_path, stderr=subprocess.DEVNULL) as snakemake,
    ):
        seen = (json.loads(line) for line in process.stdout)
        try:
            halfway = next(s for s in seen if s["share_done"] == 0.4 and s["counts"]["running"] == 2)
            # A second start finds the folder locked. Its log is the newest, but it must not hide the run.
            assert subprocess.run(COMMAND, cwd=tmp_path, capture_output=True).returncode == 1
            assert SnakemakeLog(tmp_path).poll().counts.running == 2
        finally:
            (tmp_path / "go").touch()
        *_, last = seen
        assert (snakemake.wait(), process.wait()) == (1, 1)

    assert (halfway["state"], halfway["eta_seconds"] is not None) == ("running", True)
    assert {c["name"]: c["share_done"] for c in halfway["categories"]} == {"fetch": 1, "align": 0, "all": 0}
    assert (last["state"], last["failed_nodes"], last["restarts"]) == ("failed", ["align[sample=b]"], 1)
    assert last["failed_logs"] == {"align[sample=b]": [str(tmp_path / "logs" / "b.log")]}

    log = SnakemakeLog(tmp_path)
    assert log.poll().state == "failed"
    (tmp_path / "mended").touch()
    for more in ([], ["--dag"]):
        subprocess.run([*COMMAND, *more], cwd=tmp_path, capture_output=True, check=True)
        assert (log.poll().state, log.poll().counts.complete) == ("completed", 2)
