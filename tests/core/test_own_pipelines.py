"""Pipelines from the workspace and from packages, `per_file`, and `tailrace.sdk.testing`."""

import json
import re
import shlex
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

import tailrace
from tailrace import InputError, TailraceError, TransientError, UsageError, sdk
from tailrace.config.workspace import Workspace
from tailrace.sdk import Options, option, per_file, testing
from tailrace.sdk.registry import Registry
from tests import lines
from tests.conftest import ROOT
from tests.core.conftest import DAY
from tests.outside_package import install_package


@pytest.fixture
def files(tmp_path):
    for name, text in {"a.txt": "one", "B.TXT": "three", "deep/c.txt": "x"}.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    return tmp_path / "in"


@pytest.mark.parametrize("name", ["shout", "my-job", "class"])
def test_new_writes_a_pipeline_and_prints_the_command_that_runs_it(tailrace, tmp_path, name):
    home = tmp_path / "a new place"

    command = shlex.split(tailrace("new", name, "--home", home).stdout)

    assert command[0] == "tailrace"
    tailrace(*command[1:])
    assert "TAILRACE" in (home / "published" / name / "sample" / "sample.txt").read_text()
    assert "already in use" in tailrace("new", name, "--home", home, status=2).stderr


def test_per_file_joins_the_outputs_and_sums_the_figures(files, tmp_path):
    class Repeating(Options):
        times: int = option(1, "How often.")

    @per_file("*.txt", options=Repeating)
    def repeat(file, output, options):
        (output / file.name).write_text(file.read_text() * options.times)
        return {"letters": file.stat().st_size, "share": 0.1}

    summary = testing.run(repeat, files, tmp_path / "out", {"times": 2})

    assert (summary.rows_out, summary.figures) == (3, {"letters": 9, "share": 0.1})
    assert (tmp_path / "out" / "B.TXT").read_text() == "threethree"
    testing.check_pipeline(repeat, files)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(("name", "other"), [("same.txt", "B.TXT"), ("manifest.json", "Tailrace")])
def test_two_files_that_write_one_name_are_an_error(lab, name, other, shards):
    lines.install(
        lab.home, source=lines.SHOUT.replace("def shout", "def lines").replace("file.name", repr(name))
    )
    lab.land(B="x")

    with pytest.raises(TailraceError, match=rf"{name}.*{other[:1]}"):
        lab.run(options={"shards": shards})

    assert not lab.published().exists()


@pytest.mark.parametrize(
    ("line", "kind", "cause"),
    [
        ("json.loads(text)", TailraceError, "JSONDecodeError"),
        ("raise SystemExit(0)", TailraceError, "SystemExit"),
        ("raise ConnectionError('away')", TransientError, "away"),
    ],
)
def test_an_exception_names_the_input_and_the_users_line(lab, line, kind, cause):
    source = "import json\n" + lines.SHOUT.replace("def shout", "def lines").replace(
        "    return", f"    {line}\n    return"
    )
    file = lines.install(lab.home, source=source)
    number = source.splitlines().index(f"    {line}") + 1

    with pytest.raises(
        TailraceError, match=rf"a\.txt: .*{cause}.*{re.escape(str(file))}, line {number}"
    ) as caught:
        lab.run()

    assert type(caught.value) is kind


@pytest.mark.parametrize("figures", [3, {"n": "3"}, {"n": float("nan")}, {"set_aside": {"bad": None}}])
def test_a_figure_must_be_a_finite_number(files, tmp_path, figures):
    with pytest.raises(TailraceError, match="figure"):
        testing.run(per_file("*.txt", name="odd")(lambda file, output: figures), files, tmp_path / "out")


def test_editing_a_pipeline_makes_its_datasets_stale_unless_it_states_a_version(lab):
    unversioned = lines.LINES.replace("    version=1,\n", "")
    for source, state in ((lines.LINES, "published"), (unversioned, "stale")):
        lines.install(lab.home, source=source)
        lab.run()

        lines.install(lab.home, source=source + "# An edit.\n")

        assert lab.states() == {DAY: state}


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("from _marks import MARK", "pipelines/_marks.py"),
        ("from _shared.deep.marks import MARK", "pipelines/_shared/deep/marks.py"),
        ("from team_one import MARK", "lib/team_one.py"),
        ("from team_two.front import MARK", "lib/team_two/marks.py"),
        ("MARK = __import__('team_three').MARK", "lib/team_three.py"),
        ("import sys; sys.path.append('HOME/more'); from team_four import MARK", "more/team_four.py"),
    ],
)
@pytest.mark.parametrize("place", ["", "    "], ids=["at the top", "in the function"])
def test_editing_imported_code_makes_a_dataset_stale_and_runs_the_new_code(
    lab, monkeypatch, statement, edited, place
):
    def write(name, text):
        (lab.home / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.home / name).write_text(text)

    before, _, statement = statement.replace("'HOME/more'", repr(str(lab.home / "more"))).rpartition("; ")
    source = lines.SHOUT.replace("def shout", "def lines").replace("text.upper()", "MARK")
    source = (
        source.replace("    text =", f"    {statement}\n    text =") if place else f"{statement}\n{source}"
    )
    lines.install(lab.home, source=f"{before}\n{source}")
    write("lib/team_two/front.py", "from .marks import *")
    write(edited, "MARK = 'old'")
    monkeypatch.syspath_prepend(lab.home / "lib")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    try:
        assert (lab.run().path / "a.txt").read_text() == "old"
        write("lib/unused.py", "")
        assert lab.states() == {DAY: "published"}

        write(edited, "MARK = 'new'")

        assert lab.states() == {DAY: "stale"}
        assert (lab.run().path / "a.txt").read_text() == "new"
    finally:
        for name in [name for name in sys.modules if name.startswith(("team_", "_marks", "_shared"))]:
            del sys.modules[name]


def test_two_workspaces_in_one_process_each_import_their_own_shared_code(tmp_path):
    for mark in ("one", "two", "one"):
        lines.install(tmp_path / mark, "_mark", f"MARK = {mark!r}")
        source = lines.LINES.replace('"Count the lines of text files."', "__import__('_mark').MARK")
        lines.install(tmp_path / mark, source=source)

        assert Registry(tmp_path / mark).get("lines").description == mark


def test_a_pipeline_knows_the_distributions_that_it_imports(tmp_path):
    lines.install(tmp_path, "_helper", "def later():\n    import yaml, not_installed")
    lines.install(tmp_path, source="import _helper, os\nfrom google.protobuf import message\n" + lines.LINES)

    assert Registry(tmp_path).get("lines").distributions == {n: version(n) for n in ("PyYAML", "protobuf")}


def test_accept_refuses_a_mistyped_kind_if_the_pipeline_declares_its_own(files, tmp_path):
    silent = per_file("*", name="silent")(lambda file, output: None)
    declaring = replace(silent, doubts={"odd-dates": "Dates are odd."})

    assert testing.run(silent, files, tmp_path / "out", {"accept": "odd-date"}).rows_out == 3
    assert (
        testing.run(declaring, files, tmp_path / "out", {"accept": "odd-dates,lost-rows,all"}).rows_out == 3
    )
    with pytest.raises(UsageError, match=r"kind 'odd-date'\. Did you mean odd-dates\?"):
        testing.run(declaring, files, tmp_path / "out", {"accept": "odd-date"})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("print('hello')\nimport no_such_library", "bad.py, line 2: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("x = 1", "it declares no pipeline"),
        *(
            (lines.SHOUT.replace("shout", name), f"the name {name} is already in use")
            for name in ("words", "upkeep", "progress", "cache")
        ),
        (
            lines.LINES.replace('"lines",\n    desc', '"odd",\n    desc').replace(
                'Stage("join"', 'Stage("publish"'
            ),
            "are taken",
        ),
    ],
    ids=range(9),
)
def test_a_pipeline_that_cannot_be_used_is_reported_and_stops_no_other(lab, caplog, capsys, source, message):
    lines.install(lab.home, "bad", source)
    lab.configure("bad: {some_option: 1}")

    assert lab.run().recomputed
    assert [status["state"] for status in tailrace.status(home=lab.home)] == ["published"]
    assert message in caplog.text and capsys.readouterr().out == ""


def test_status_and_doctor_report_a_broken_pipeline(lab, tailrace):
    lines.install(lab.home, "bad", "import no_such_library")

    status = tailrace("status", "--json", "--home", lab.home)

    assert json.loads(status.stdout)["state"] == "missing" and "bad.py, line 1" in status.stderr
    assert "bad.py, line 1" in tailrace("run", "bad", "--partition", DAY, "--home", lab.home, status=2).stderr
    assert re.search(
        r"broken +bad: .*no_such_library", tailrace("doctor", "--home", lab.home, status=1).stdout
    )


def test_an_installed_package_brings_a_pipeline(lab, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_package(tmp_path))
    assert "the name lines is already in use" in Workspace(lab.home).problems[0].message
    (lab.home / "pipelines" / "lines.py").unlink()

    assert lab.run().manifest["figures"] == {"lines": 3}


def test_check_pipeline_finds_a_result_that_depends_on_the_shards_or_on_a_repeat(lab):
    good = Workspace(lab.home).feed("lines").pipeline
    count, join = good.stages
    calls = []

    def by_shards(job, shard):
        return join.run(job, shard) | (sdk.write_json(job.output / "n.json", job.options.shards) or {})

    def by_repeats(job, shard):
        calls.append(job.work)
        return join.run(job, shard) | (sdk.write_json(job.output / "n.json", calls.count(job.work)) or {})

    testing.check_pipeline(good, lab.land())
    for run, way in ((by_shards, "with shards=2"), (by_repeats, "after a resume")):
        with pytest.raises(
            AssertionError, match=rf"another result {way} than with shards=1: the file n\.json"
        ):
            testing.check_pipeline(replace(good, stages=[count, replace(join, run=run)]), lab.land())


def test_a_git_lfs_pointer_is_refused_by_name(lab):
    lab.land(a=f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n")

    with pytest.raises(InputError, match=r"a\.txt: this is a Git LFS pointer"):
        lab.run()


def test_every_stable_name_is_in_the_manual():
    page = (ROOT / "docs" / "sdk.md").read_text()

    assert [name for name in [*sdk.__all__, *testing.__all__] if f"`{name}" not in page] == []


def test_a_backup_of_a_pipelines_file_does_not_take_its_place(lab):
    lines.install(lab.home, "backup", lines.LINES.replace("lines.json", "old.json"))

    assert (lab.run().path / "lines.json").exists()
    assert "backup.py: the name lines is already in use" in Workspace(lab.home).problems[0].message
