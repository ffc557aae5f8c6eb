"""Checks come before the commit: what they hold, what they warn of, and the ways on."""

import threading

import pytest

import tailrace
from tailrace import InputError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.status import partition_states
from tailrace.runner.publish import Held
from tests import lines
from tests.core.conftest import DAY, publish

AT_LEAST_THREE = "checks: {lines: [{figure: lines, min: 3}]}"
AT_ONCE = "keep_replaced_days: 0\n"


def held(lab, day=DAY, **arguments):
    with pytest.raises(Held) as caught:
        lab.run(day, **arguments)
    return str(caught.value)


def needs_a_run(lab):
    return partition_states(Workspace(lab.home), "lines")[0].needs_a_run


def test_a_failed_check_holds_the_version_and_keeps_the_current_one(lab):
    lab.configure(AT_LEAST_THREE)
    good = lab.run().path
    lab.land(a="\n")

    message = held(lab)

    assert "lines is 1, below the minimum of 3" in message and f"tailrace approve lines {DAY}" in message
    assert lab.published().resolve() == good
    assert (lab.states(), lab.detail()) == ({DAY: "held"}, "lines is 1, below the minimum of 3.")
    newest = lab.history()[0]
    assert newest["state"] == "held" and tailrace.verify(newest["path"])


def test_the_command_exits_with_1_and_forcing_does_not_get_past_a_check(lab, tailrace):
    lab.configure("checks: {lines: [{figure: rows_in, max: 2}]}")

    for flags in ([], ["--force"]):
        result = tailrace("run", "lines", "--partition", DAY, "--home", lab.home, *flags, status=1)

        assert "rows_in is 4, above the maximum of 2" in result.stderr and result.stdout == ""
    assert not lab.published().exists() and [v["state"] for v in lab.history()] == ["held"]
    assert "Its only version is held" in tailrace("path", "lines", DAY, "--home", lab.home, status=2).stderr


def test_a_held_day_is_left_alone_until_its_files_options_or_checks_change(lab):
    lab.configure("checks: {lines: [{figure: lines, min: 4}]}")
    held(lab)
    assert not needs_a_run(lab)

    for settings in (
        "checks: {lines: [{figure: lines, min: 5}]}",
        "checks: {lines: [{figure: lines, min: 4}]}\nlines: {keep_blank: yes}",
    ):
        lab.configure(settings)
        assert needs_a_run(lab)
    lab.configure("checks: {lines: [{figure: lines, min: 4}]}")
    lab.land(c="more\n")
    assert needs_a_run(lab)


def test_changing_a_check_recomputes_nothing(lab):
    lab.configure("checks: {lines: [{figure: lines, min: 4}]}")
    held(lab)
    (version,) = lab.versions()
    held(lab)

    lab.configure(AT_LEAST_THREE)
    released = lab.run()
    lab.configure("checks: {lines: [{figure: lines, min: 9}]}")

    assert (released.path, released.recomputed, released.warnings) == (version, False, [])
    assert lab.warnings() == ["lines is 3, below the minimum of 9."]
    assert not lab.run().recomputed and lab.versions() == [version] and lab.states() == {DAY: "published"}


def test_taking_back_the_bad_file_drops_the_held_version(lab):
    lab.configure(AT_ONCE + AT_LEAST_THREE)
    good = lab.run().path
    lab.land(a="\n")
    held(lab)
    lab.land(a="one\n\ntwo\n")

    assert lab.states() == {DAY: "published"}
    assert not lab.run().recomputed
    assert lab.versions() == [good]


def test_a_check_that_warns_publishes_and_shows_everywhere(lab, tailrace):
    lab.configure("checks: {lines: [{figure: set_aside_share, max: 0.2, action: warn}]}")
    warning = "set_aside_share is 0.25, above the maximum of 0.2."

    ran = tailrace("run", "lines", "--partition", DAY, "--home", lab.home)

    assert f"warning: {warning}" in ran.stderr and warning in tailrace("status", "--home", lab.home).stdout
    assert lab.warnings() == [warning] == lab.history()[0]["warnings"]
    assert warning in (lab.published() / "report.html").read_text()


def test_a_change_is_measured_against_the_median_of_the_last_seven_good_days(lab):
    lab.configure("lines: {accept: small-input}")
    for day, count in enumerate([1000, 1000, 10, 10, 12, 500, 8, 10, 10], 1):
        lab.land(f"2025-01-0{day}", a="x\n" * count)
        lab.run(f"2025-01-0{day}")
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    lab.land("2025-01-10", a="x\n" * 16)
    lab.land("2025-01-11", a="x\n" * 15)

    assert "lines is 16, against a median of 10 over the last 7 good days" in held(lab, "2025-01-10")
    assert lab.run("2025-01-11").warnings == []


@pytest.mark.parametrize("partition", [DAY, "pilot"])
def test_a_check_that_cannot_be_made_says_not_checked(lab, partition):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    lab.land(partition, a="x\n")

    assert lab.run(partition).warnings == [
        "lines was not checked: there is no earlier good day to compare with."
    ]


def test_a_check_waits_for_an_earlier_day_that_is_running(lab):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    lab.land("2026-01-04", a="x\n" * 100)
    earlier, outcome = lab.begin("2026-01-04"), []
    later = threading.Thread(target=lambda: outcome.append(held(lab)), daemon=True)
    later.start()
    while later.is_alive() and "2026-01-04 is still running" not in lab.detail(DAY):
        later.join(0.05)

    earlier.stages.run_all()
    publish(earlier)
    later.join()

    assert "against a median of 100" in outcome[0]


def test_an_unknown_figure_is_an_error_that_lists_the_figures(lab):
    lab.configure("checks: {lines: [{figure: line, min: 1}]}")

    with pytest.raises(
        UsageError, match="Its figures are: lines, rows_in, rows_out, set_aside_share, unread_files"
    ):
        lab.run()

    assert not lab.published().exists()


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ("[{figure: lines}]", "check 1: the check of lines needs a min"),
        (
            "[{figure: lines, min: 1}, {figure: lines, mni: 1}]",
            "check 2: unknown key 'mni'. Did you mean min",
        ),
        ("[{figure: lines, min: many}]", "min is 'many'"),
        ("[{figure: lines, min: 1, action: stop}]", "action is 'stop'"),
        ("{figure: lines, min: 1}", "write a list"),
        ("[{figure: lines, min: 1,000}]", "unknown key '000'"),
    ],
)
def test_a_wrong_check_names_its_place(lab, checks, message):
    lab.configure(f"checks: {{lines: {checks}}}")

    with pytest.raises(UsageError, match=rf"checks\.lines.*{message}"):
        lab.run()


def test_a_pipeline_may_bring_its_own_checks(lab):
    source = lines.LINES.replace("import Pipeline", "import Limit, Pipeline")
    lines.install(
        lab.home, source=source.replace("version=1,", 'version=1, checks=[Limit(figure="lines", max=2)],')
    )

    assert "above the maximum of 2" in held(lab)


@pytest.mark.parametrize(
    "settings", ["checks: {words: [{figure: drift, max: 0.001}]}", "words: {max_drift: 0.001}"]
)
def test_drift_holds_as_a_check_and_as_max_drift(samples, tmp_path, settings):
    def run(day, sample, **options):
        return tailrace.run("words", day, input=samples / "words" / sample, options=options, home=tmp_path)

    (tmp_path / "tailrace.yaml").write_text(settings)
    run("2026-03-01", "day-2")

    with pytest.raises(Held, match=r"drift is 0\.\d+, above the maximum of 0\.001"):
        run("2026-03-02", "day-3")

    with pytest.raises(InputError):
        tailrace.path("words", "2026-03-02", home=tmp_path)
    (tmp_path / "tailrace.yaml").write_text("")
    assert not run("2026-03-02", "day-3", max_drift=0.9).recomputed
    assert [status["state"] for status in tailrace.status("words", home=tmp_path)] == ["published"] * 2


def test_a_check_that_can_no_longer_be_made_does_not_release_a_held_version(lab):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    lab.land("2026-01-04", a="x\n" * 100)
    earlier = lab.run("2026-01-04").path
    held(lab)
    (earlier / "lines.json").unlink()

    assert "against a median of 100" in held(lab)


@pytest.mark.parametrize("settings", ["checks: {liens: [{figure: lines, min: 9}]}", "check: {lines: []}"])
def test_a_misspelt_name_does_not_switch_a_check_off(lab, settings):
    lines.install(lab.home, "broken", "import no_such_library")
    lab.configure(settings)

    with pytest.raises(UsageError, match="Did you mean"):
        lab.run()


@pytest.mark.parametrize("change", ["empty input", "no output"])
def test_an_empty_result_of_a_per_file_pipeline_is_held(lab, change):
    source = lines.SHOUT.replace("def shout", "def lines")
    lines.install(lab.home, source=source)
    lab.run()
    if change == "empty input":
        lab.land(a="", b="")
    else:
        lines.install(lab.home, source=source.replace("    (output /", "    # (output /"))

    assert "the current version" in held(lab)


def test_a_new_check_does_not_erase_what_the_others_found(lab):
    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}]}")
    before = lab.run().warnings

    lab.configure("checks: {lines: [{figure: lines, max_change: 0.5}, {figure: rows_in, min: 1}]}")

    assert lab.warnings() == before != []


def test_a_failed_day_needs_a_run_again_once_its_settings_are_mended(lab):
    lab.configure("checks: {lines: [{figure: line, min: 1}]}")
    with pytest.raises(UsageError):
        lab.run()
    assert lab.states() == {DAY: "failed"}

    lab.configure(AT_LEAST_THREE)

    assert lab.states() == {DAY: "missing"}
