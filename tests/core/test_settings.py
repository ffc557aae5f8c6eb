import pytest

from tailrace import InputError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.sdk.resources import available_memory, available_threads, parse_size
from tailrace.sdk.yaml_files import read_mapping


def test_later_sources_win_and_an_empty_value_inherits(lab, monkeypatch):
    def memory(**by_hand):
        return lab.run(force=True, options=by_hand).manifest["options"]["memory"]

    assert memory() is None
    lab.configure("lines: {memory: 101M}")
    assert memory() == "101M"
    monkeypatch.setenv("TAILRACE_LINES__MEMORY", "102M")
    assert memory() == "102M"
    (lab.land() / "options.yaml").write_text("memory: 103M")
    assert memory(memory="") == "103M"
    assert memory(memory="104M") == "104M"


def test_each_location_can_be_set_apart(lab, tmp_path):
    lab.land().parent.parent.rename(tmp_path / "in")
    lab.configure(f"landing: {tmp_path}/in\npublished: ../out\nwork: {tmp_path}/w\ncatalog: {tmp_path}/c.db")

    assert lab.run().path.is_relative_to(tmp_path / "out")
    assert {path.name for path in lab.home.iterdir()} == {"pipelines", "state", "tailrace.yaml"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezon: UTC", r"tailrace\.yaml: unknown key 'timezon'\. Did you mean timezone\?"),
        ("timezone: Mars/Olympus", r"tailrace\.yaml: timezone: 'Mars/Olympus' is not a time zone"),
        ("upkeep_cron: hourly", "upkeep_cron: .hourly. is not a cron expression"),
        ("keep_versions: many", r"tailrace\.yaml: keep_versions is 'many'"),
        ("queues: {line: big}", r"Did you mean lines\?"),
        ("lines: yes", "put the options of lines below it"),
        (
            "lines: {keep_blanks: yes}",
            r"tailrace\.yaml: unknown key 'keep_blanks'\. Did you mean keep_blank\?",
        ),
        ("published: s3://me:secret@lake/x", "must not hold a password"),
    ],
)
def test_a_wrong_setting_names_its_source_and_the_fix(lab, text, message):
    lab.configure(text)

    with pytest.raises(UsageError, match=message):
        lab.run()


def test_a_misspelt_variable_is_an_error_but_another_programs_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILRACE_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("TAILRACE_ALLOWED_ROOTS", "/a, /b")
    assert Workspace(tmp_path).settings.allowed_roots == ["/a", "/b"]
    monkeypatch.setenv("TAILRACE_PUBLISHD", "/x")

    with pytest.raises(UsageError, match=r"\$TAILRACE_PUBLISHD: unknown key"):
        Workspace(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "tailrace.yaml").write_bytes(
        "# Réglages\r\nlanding: entrée  \r\nretries: 007\r\n".encode(encoding)
    )

    settings = Workspace(tmp_path).settings

    assert (settings.landing, settings.retries) == ("entrée", 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2: the key 'a' appears twice"),
        ("a:\n\tb: 1", "line 2, column 1: not valid YAML: .* this line's tabs"),
        ("- a", "expected lines of `key: value`"),
        ("a: " + "[" * 100_000, "line 1.*nest"),
        ("a: &x [*x]", "aliases expand without end"),
    ],
    ids=["twice", "tab", "list", "deep", "loop"],
)
def test_bad_yaml_names_its_place(tmp_path, text, message):
    (tmp_path / "x.yaml").write_text(text)

    with pytest.raises(InputError, match=message):
        read_mapping(tmp_path / "x.yaml")


def test_sizes_are_read_as_samtools_reads_them():
    assert [parse_size(text) for text in ("768M", "1.5 GiB", "2g", 1000)] == [
        768 << 20,
        3 << 29,
        2 << 30,
        1000,
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "268435456"},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "268435456",
        },
    ],
    ids=["v2", "v1"],
)
def test_threads_and_memory_follow_control_groups(tmp_path, files):
    assert available_memory(tmp_path) > 1 << 28
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    assert (available_threads(tmp_path), available_memory(tmp_path)) == (1, 1 << 28)
