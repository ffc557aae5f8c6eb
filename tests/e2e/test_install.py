import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT

UV = Path(sys.executable).with_name("uv")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not UV.exists(), reason="the wheel is built with uv, which `make` installs")
def test_the_demo_passes_from_a_wheel_outside_the_checkout(tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    python = tmp_path / "env" / "bin" / "python"
    run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(UV, "venv", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--python", python, "--compile-bytecode", "--no-deps", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed from this environment, behind the wheel: installing them takes 2 GB.
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    output = run(python.with_name("tailrace"), "demo")

    assert str(packages) in run(
        python, "-c", "from tailrace.core.packaged import packaged; print(packaged('dags'))"
    )
    assert output.count(" published ") == 12 and "DAG runs succeeded" in output
    shutil.rmtree(tmp_path / "env")
