import json
import shutil
import subprocess
import sys

import pytest
import typer

from tailrace import __version__
from tailrace.cli.main import app
from tests.conftest import ROOT


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "list_commands"):
        return {path: command}
    inner = (commands(command.get_command(None, name), (*path, name)) for name in command.list_commands(None))
    return {path: leaf for found in inner for path, leaf in found.items()}


def test_every_command_has_an_example_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])

    for path, command in commands().items():
        name = f"tailrace {' '.join(path)}"
        assert name in command.help.partition("Example")[2], name
        assert name in manual, name


def test_help_imports_nothing_heavy():
    script = (
        "import sys, importlib; from tailrace.cli.main import COMMANDS\n"
        "[importlib.import_module('tailrace.' + c.split(':')[0]) for c, _ in COMMANDS.values()]\n"
        "print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not {"airflow", "numpy", "pandas", "pyarrow", "numba", "tensorflow", "sqlalchemy"} & modules


def test_version_and_completion(tailrace):
    typed = {"_TAILRACE_COMPLETE": "complete_bash", "COMP_WORDS": "tailrace words pro", "COMP_CWORD": "2"}

    assert tailrace("--version").stdout == f"tailrace {__version__}\n"
    assert tailrace(env=typed).stdout.split() == ["profile"]


def test_run_status_path_verify_and_clean(tailrace, samples, tmp_path):
    home = tmp_path / 'a "quoted" é'
    shutil.copytree(samples / "pods" / "day-1", home / "landing" / "pods" / "2026-01-05")
    env = {"TAILRACE_HOME": str(home)}

    first = tailrace("run", "pods", "--partition", "2026-01-05", "--set", "target=kwok", env=env).stdout
    status = json.loads(tailrace("status", "--json", "--home", home).stdout)

    assert (status["pipeline"], status["partition"], status["state"]) == ("pods", "2026-01-05", "published")
    assert tailrace("path", "pods", "2026-01-05", env=env).stdout == first
    assert "match the manifest" in tailrace("verify", first.strip()).stdout
    assert "Nothing to remove" in tailrace("clean", env=env).stderr
    (home / "published" / "pods" / "2026-01-05" / "report.html").write_text("")
    assert "report.html: 0 bytes" in tailrace("verify", first.strip(), status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run wrods --partition x", "Choose from: genomics, pods, traces, words"),
        ("run pods --partition x", "no data here"),
        ("run pods --partition x --set tagret=kwok", "Did you mean target?"),
        ("path pods x", "has not been published"),
        ("backfill pods --from 1/2/2026 --to 2026-03-01", "is not a date"),
        ("backfill pods --from 2026-03-02 --to 2026-03-01", "is after"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(tailrace, tmp_path, arguments, message):
    result = tailrace(*arguments.split(), "--home", tmp_path, status=2)

    assert message in result.stderr and result.stderr.count("\n") == 1


def test_doctor_says_what_is_broken_and_how_to_fix_it(tailrace, tmp_path):
    (tmp_path / "tailrace.yaml").write_text("genomics: {reference: missing.fa}\ncatalog: tailrace.yaml\n")

    lines = tailrace("doctor", "--home", tmp_path, env={"PATH": ""}, status=1).stdout.splitlines()

    assert [line.split()[1] for line in lines if not line.startswith("ok")] == [
        "bwa:",
        "minimap2:",
        "snap-aligner:",
        "fastp:",
        "genomics",
        "catalog:",
    ]
    assert "apt install bwa" in "".join(lines) and "missing.fa, which does not exist" in "".join(lines)
