"""`tailrace pods export-slurm` on a real Slurm."""

import os
import re
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import tailrace
from tailrace import pods
from tailrace.sdk.doubts import DoubtfulResult
from tests.cluster.slurm import Slurm, require_slurm
from tests.conftest import ROOT
from tests.pods.control_plane import wait_for
from tests.pods.lists import A, annotations, documents, name, sizes

ALWAYS = ("2000-01-01", "2037-01-01")


@pytest.fixture(scope="module")
def slurm():
    """It has run a job on two nodes, one in a hidden partition, an array, and a job that was requeued."""
    require_slurm()
    with tempfile.TemporaryDirectory() as folder, Slurm(Path(folder)) as slurm:
        slurm.folder.chmod(0o755)  # One test is an ordinary user.
        slurm.start()
        slurm.submit("--gres=gpu:3", "--nodes=2", "--time=5", "--mem=1G", script="true\ntrue | cat")
        slurm.submit("--gres=gpu:1", "--partition=hidden", "--mem=1G")
        requeued = slurm.submit("--requeue", script="sleep 60")
        slurm.submit("--array=1-2")
        wait_for(lambda: "RUNNING" in slurm.run("sacct", f"--jobs={requeued}.batch"), "the job to start")
        slurm.run("scontrol", "requeue", requeued)
        wait_for(lambda: "PENDING" in slurm.run("squeue", f"--jobs={requeued}", "--format=%T"), "the requeue")
        slurm.run("scancel", requeued)
        wait_for(
            lambda: slurm.states().count("COMPLETED") == 4 and "REQUEUED" in slurm.states(), "the jobs", 30
        )
        yield slurm


def command(slurm, *arguments, **environment):
    own = {name: os.environ[name] for name in ("PYTHONPATH", "HOME") if name in os.environ}
    path = f"{Path(sys.executable).parent}:{slurm.environment['PATH']}"
    return slurm.call(sys.executable, *arguments, PATH=path, **own, **environment)


def export(slurm, folder, start, end, *flags, status=0, **environment):
    arguments = ("pods", "export-slurm", folder, "--from", start, "--to", end, *flags)
    result = command(slurm, "-m", "tailrace", *arguments, **environment)
    assert result.returncode == status, result.stderr
    return result


def converted(lists, output):
    summary = pods.convert(lists, output, pods.PodsOptions(target="kwok", times=True))
    return summary, documents(output / "sacct/sacct.yaml", "Pod")


def add_history(slurm, first_id, ends, like=2):
    """Copies of a job that ran for half an hour, and ended at these times."""
    copied = "account, id_assoc, id_qos, id_user, id_group, id_wckey, id_resv, het_job_id, het_job_offset, "
    copied += (
        "`partition`, job_name, state, tres_alloc, nodes_alloc, nodelist, cpus_req, priority, kill_requid"
    )
    for number, end in enumerate(int(moment.timestamp()) for moment in ends):
        slurm.sql(
            "SET sql_mode = ''; "
            f"INSERT INTO lab_job_table "
            f"(id_job, time_submit, time_eligible, time_start, time_end, {copied}) "
            f"SELECT {first_id + number}, {end - 2000}, {end - 2000}, {end - 1800}, {end}, {copied} "
            f"FROM lab_job_table WHERE id_job = {like}"
        )


@pytest.mark.parametrize("flags", [[], ["--clusters", "all"]], ids=["local", "all clusters"])
def test_jobs_have_their_gpus_and_every_node_is_there(slurm, tmp_path, flags):
    since = datetime.now().astimezone() - timedelta(hours=1)
    habits = {"SINFO_PARTITION": "open", "SLURM_TIME_FORMAT": "relative", "SACCT_FORMAT": "JobID"}

    export(slurm, tmp_path / "in", since.isoformat(), ALWAYS[1], *flags, **habits)

    summary, found = converted(tmp_path / "in", tmp_path / "out")
    assert {pod: size[0] for pod, size in sizes(found).items()} == {
        "job-1-0": 3,
        "job-1-1": 3,
        "job-2-0": 1,
        "job-3-0": 0,
        "job-4-1-0": 0,
        "job-4-2-0": 0,
    }
    assert annotations(found[0])[A + "gpu-card-model"] == "a100"
    assert list(map(name, documents(tmp_path / "out/sacct/sinfo.yaml"))) == ["n1", "n2", "n3"]
    assert (summary.figures["gpus_in_nodes"], summary.warnings) == (10, [])


@pytest.mark.parametrize(
    "flags",
    [["--format=ALL", "--parsable2"], ["--format=ALL", "--parsable", "--delimiter=^|^"], ["--json"]],
    ids=["every column", "own delimiter", "JSON"],
)
def test_saccts_other_output_gives_the_same_pods(slurm, tmp_path, flags):
    since = f"{datetime.now(ZoneInfo('UTC')) - timedelta(hours=1):%Y-%m-%dT%H:%M:%S}"
    export(slurm, tmp_path / "in", f"{since}Z", ALWAYS[1])
    _, expected = converted(tmp_path / "in", tmp_path / "expected")
    printed = slurm.call("sacct", "--duplicates", f"--starttime={since}", *flags, TZ="UTC")
    if flags == ["--json"] and "plugin" in printed.stderr.lower():
        pytest.skip("this Slurm was installed without its JSON plugins")
    (tmp_path / "in/sacct.txt").write_text(printed.stdout)

    _, found = converted(tmp_path / "in", tmp_path / "out")

    assert sorted(found, key=name) == sorted(expected, key=name)


@pytest.mark.parametrize(
    ("zone", "day", "hours", "first_id"),
    [
        ("Asia/Shanghai", "2025-06-01", [24, 24], 1000),
        ("America/New_York", "2025-03-08", [24, 23], 2000),
        ("Europe/Berlin", "2025-10-26", [25, 24], 3000),
    ],
)
def test_each_job_is_in_exactly_one_day(slurm, tmp_path, zone, day, hours, first_id):
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))
    ends = [
        midnight.astimezone(ZoneInfo("UTC")) + timedelta(hours=hour) for hour in range(-1, sum(hours) + 1)
    ]
    add_history(slurm, first_id, ends)
    found = []

    for number in range(2):
        bounds = [midnight + timedelta(days=days) for days in (number, number + 1)]
        # One day's bounds have offsets, and the other's are local dates.
        texts = [f"{bound:%Y-%m-%d}" if number else bound.isoformat() for bound in bounds]
        export(slurm, tmp_path / f"in-{number}", *texts, TZ=zone)
        found.append(converted(tmp_path / f"in-{number}", tmp_path / f"out-{number}")[1])

    assert list(map(len, found)) == hours
    assert {name(pod): annotations(pod)[A + "deletion-time"] for day_pods in found for pod in day_pods} == {
        f"job-{first_id + number}-0": f"{end:%Y-%m-%dT%H:%M:%SZ}" for number, end in enumerate(ends[1:-1], 1)
    }


def test_the_manuals_feed_publishes_each_hour_of_a_day_east_of_utc(slurm, tmp_path):
    midnight = datetime(2025, 1, 10, tzinfo=ZoneInfo("Asia/Shanghai"))
    add_history(slurm, 5000, [midnight + timedelta(hours=hour) for hour in range(-1, 25)])
    feeds = re.search("```yaml\n(feeds:.*?)```", (ROOT / "docs/pods.md").read_text(), re.DOTALL)[1]
    (tmp_path / "tailrace.yaml").write_text(f"timezone: Asia/Shanghai\n{feeds}")

    run = command(slurm, "-m", "tailrace", "run", "usage", "--partition", "2025-01-10", "--home", tmp_path)

    assert run.returncode == 0, run.stderr
    rows = tailrace.query("SELECT name, gpus FROM usage.pods ORDER BY deleted", home=tmp_path)
    assert rows.to_numpy().tolist() == [[f"job-{5001 + hour}-0", 1] for hour in range(24)]


def test_a_day_with_only_cpu_jobs_is_no_doubt_if_gpus_are_recorded(slurm, tmp_path):
    add_history(slurm, 4000, [datetime.fromisoformat("2024-05-01T12:00Z")])
    add_history(slurm, 4001, [datetime.fromisoformat("2024-05-02T12:00Z")], like=4)

    export(slurm, tmp_path / "in", "2024-05-02", "2024-05-03", TZ="UTC")

    assert list(map(name, converted(tmp_path / "in", tmp_path / "out")[1])) == ["job-4001-0"]


def test_a_user_who_may_not_see_all_jobs_is_refused(slurm):
    slurm.start_accounting("PrivateData=jobs")
    code = (
        "import os, tailrace.pods.slurm_export as export, pathlib; os.setgid(65534); os.setuid(65534);"
        f"export.export(pathlib.Path('unwritten'), *{ALWAYS}, [])"
    )

    result = command(slurm, "-c", code)

    assert "PrivateData=jobs, so nobody cannot see others' jobs" in result.stderr


def test_a_slurm_that_does_not_record_gpus_is_a_doubt(slurm, tmp_path):
    slurm.stop_tracking_gpus()
    job = slurm.submit("--gres=gpu:3", "--nodes=2")
    wait_for(lambda: "COMPLETED" in slurm.run("sacct", "--allocations", f"--jobs={job}"), "the job")
    ended = int(datetime.now().timestamp()) + 86400
    slurm.sql(f"UPDATE lab_job_table SET time_end = {ended} WHERE id_job = {job}")

    export(slurm, tmp_path / "in", datetime.fromtimestamp(ended).astimezone().isoformat(), ALWAYS[1])

    with pytest.raises(DoubtfulResult, match=r"10 GPUs, but no job has any.*AccountingStorageTRES"):
        converted(tmp_path / "in", tmp_path / "out")


def test_nothing_is_written_while_accounting_is_down(slurm, tmp_path):
    slurm.stop("slurmdbd")

    result = export(slurm, tmp_path / "in", *ALWAYS, status=1)

    assert "sacct failed, so nothing was exported" in result.stderr
    assert not (tmp_path / "in").exists()
