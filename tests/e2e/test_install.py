"""Tailrace as users install it: by `make`, from a wheel and from a git URL, on each supported Python."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

UV = Path(sys.executable).with_name("uv")
VERSIONS = ["3.11", "3.12", "3.13", "3.14"]
NEWEST = shutil.which(f"python{VERSIONS[-1]}", path=f"{ROOT}/.tools/newest-python/bin:{os.environ['PATH']}")
needs_uv = pytest.mark.skipif(not UV.exists(), reason="uv is not installed here; `make` installs it")


def run(folder, *command, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def make_with_pythons(folder, pythons, *arguments):
    """Run `make install` in a copy of the Makefile, with nothing on PATH but stand-ins for these Pythons."""
    (folder / "scripts").mkdir()
    for name in ("Makefile", "scripts/find-python", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, folder / name)
    (folder / "sh").symlink_to(shutil.which("sh"))
    for name, version in pythons.items():
        (folder / name).write_text(
            f"#!{sys.executable} -S\nimport sys, sysconfig\nsysconfig.get_config_vars()\n"
            f"sys.version_info = ({version.replace('.', ', ')}, 0)\n"
            f"if sys.argv[1] == '-c': exec(sys.argv[2])\n"
            f"elif sys.argv[1] == '--version': print('Python {version}')\n"
            f"else: sys.exit('{name} makes the environment')\n"
        )
        (folder / name).chmod(0o755)
    command = [shutil.which("make"), "install", *arguments]
    return subprocess.run(
        command, cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True
    ).stderr


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(
    ("pythons", "arguments", "message"),
    [
        ({"python3": "3.14", "python3.12": "3.12"}, [], "python3 makes the environment"),
        ({"python3": "3.9", "python3.12": "3.12"}, [], "python3.12 makes the environment"),
        ({"python3": "3.15", "python3.13": "3.13"}, [], "python3.13 makes the environment"),
        ({"python3": "3.11", "mine": "3.12"}, ["PYTHON=mine"], "mine makes the environment"),
        ({"python3": "3.11", "mine": "3.15"}, ["PYTHON=mine"], "This one will do: make PYTHON=python3\n"),
        ({"python3": "3.15"}, [], "and python3 is Python 3.15.\nInstall one"),
        ({}, [], "and python3 is missing.\nInstall one"),
    ],
)
def test_make_finds_or_names_a_python_that_works(tmp_path, pythons, arguments, message):
    assert message in make_with_pythons(tmp_path, pythons, *arguments)


@pytest.mark.slow
@needs_uv
@pytest.mark.parametrize("version", VERSIONS)
def test_every_pinned_package_has_a_wheel(tmp_path, version):
    command = [UV, "pip", "install", "--dry-run", "--python", sys.executable, "--target", "nowhere"]

    plan = run(
        tmp_path,
        *command,
        "--python-version",
        version,
        "--only-binary",
        ":all:",
        "-r",
        ROOT / "requirements-dev.txt",
    )

    assert "+ tensorflow" in plan


def check_installation(folder):
    """Outside the checkout, `doctor` is content, and a new pipeline runs by the command that `new` prints."""
    tailrace = folder / "env" / "bin" / "tailrace"
    where = "from tailrace.sdk.packaged import packaged; print(packaged('dags'))"
    assert run(folder, tailrace.with_name("python"), "-c", where).startswith(str(folder / "env"))
    run(folder, tailrace, "doctor")
    command = re.search(r"tailrace (run shout.*)", run(folder, tailrace, "new", "shout"))[1]
    run(folder, tailrace, *shlex.split(command))
    assert " published" in run(folder, tailrace, "status", "shout")
    return tailrace


@pytest.mark.slow
@pytest.mark.timeout(1200)
@needs_uv
@pytest.mark.skipif(
    not NEWEST, reason=f"Python {VERSIONS[-1]} is not installed (.ci/run shows how to get it)"
)
def test_the_demo_passes_from_a_wheel_on_the_newest_python(tmp_path):
    run(tmp_path, UV, "build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path, ROOT)
    run(tmp_path, UV, "venv", "--python", NEWEST, "env")
    wheel = next(tmp_path.glob("*.whl"))
    try:
        run(tmp_path, UV, "pip", "install", "--python", "env", "-r", ROOT / "requirements.txt", wheel)
        tailrace = check_installation(tmp_path)

        run(tmp_path, tailrace, "compile")
        kernels = set(tmp_path.glob("env/**/tailrace/**/*.nbc"))
        output = run(tmp_path, tailrace, "demo")

        assert output.count(" published ") >= 12 and "DAG runs succeeded" in output
        assert kernels and set(tmp_path.glob("env/**/tailrace/**/*.nbc")) == kernels, (
            "the demo had to compile"
        )
        refusal = run(tmp_path, tailrace, "pods", "convert", "s3://bucket/pods.csv", "-o", "out", status=2)
        assert "pip install" in refusal and "[s3]" in refusal
    finally:
        shutil.rmtree(tmp_path / "env")  # It takes 2 GB.


@pytest.mark.slow
@needs_uv
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_last_commit_installs_from_a_git_url(tmp_path):
    commit = run(ROOT, "git", "rev-parse", "HEAD").strip()
    run(tmp_path, UV, "venv", "--python", sys.executable, "env")
    run(tmp_path, UV, "pip", "install", "--python", "env", "--no-deps", f"git+{ROOT.as_uri()}@{commit}")
    # The dependencies are borrowed from this environment, and come after the installed package.
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))

    check_installation(tmp_path)

    shipped = run(ROOT, "git", "ls-tree", "-r", "--name-only", commit, "dags", "plugins", "include").split()
    assert shipped and all((packages / "tailrace" / name).is_file() for name in shipped)
