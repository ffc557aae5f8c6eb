import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = {"genomics": ["samtools", "bwa", "snap-aligner"]}


@pytest.mark.slow
@pytest.mark.parametrize("part", ["traces", "words", "words_features", "genomics", "progress", "query"])
def test_a_benchmark_runs_at_a_small_size_and_its_peers_agree(tmp_path, part):
    if missing := [program for program in PROGRAMS.get(part, []) if not shutil.which(program)]:
        pytest.skip(f"{missing[0]} is not on PATH")
    command = [sys.executable, "-m", f"benchmarks.{part}", "--scale", "0.002", "--data", tmp_path]

    result = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert "| Run | Seconds | Time / ours |" in result.stdout
