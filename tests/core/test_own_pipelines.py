"""Pipelines from the workspace and from packages, `per_file`, and `tailrace.sdk.testing`."""

import json
import re
import shlex
from dataclasses import replace

import pytest

import tailrace
from tailrace import InputError, TailraceError, TransientError, sdk
from tailrace.core.workspace.home import Workspace
from tailrace.sdk import Options, option, per_file, testing
from tests import lines
from tests.conftest import ROOT
from tests.core.conftest import DAY
from tests.outside_package import install_package


@pytest.fixture
def files(tmp_path):
    for name, text in {"a.txt": "one", "B.TXT": "three", "deep/c.txt": "x", "d.csv": "no"}.items():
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

    assert (summary.rows_out, summary.figures) == (3, {"letters": 9, "share": pytest.approx(0.3)})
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


@pytest.mark.parametrize("figures", [3, {"n": "3"}, {"n": float("nan")}])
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


def test_shared_code_beside_a_pipeline_is_imported_afresh_and_counts_as_an_edit(lab):
    source = "import _marks\n" + lines.SHOUT.replace("def shout", "def lines").replace(
        "text.upper()", "_marks.MARK"
    )
    lines.install(lab.home, source=source)
    for mark in ("first", "the second"):
        lines.install(lab.home, "_marks", f"MARK = {mark!r}")

        assert (lab.run().path / "a.txt").read_text() == mark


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
    assert "the name lines is already in use" in Workspace(lab.home).faults[0].message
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
    assert "backup.py: the name lines is already in use" in Workspace(lab.home).faults[0].message
