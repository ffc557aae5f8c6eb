"""A roll-up of datasets equals one run on all of their rows."""

import json
import re
from dataclasses import replace

import pytest

import tailrace
from benchmarks.generators.pods import write_sacct, write_sinfo
from tailrace import pods
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk.contract import InputFile, SourceDataset
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import list_files
from tests.conftest import ROOT
from tests.pods.lists import FULL, HELIOS, NODES, PODS, SACCT, SINFO, documents, files, name


@pytest.fixture
def publish(tmp_path):
    def run(day, lists, **options):
        landing = tmp_path / "landing/pods" / day
        landing.mkdir(parents=True)
        for file_name, text in lists.items():
            (landing / file_name).write_text(text)
        return tailrace.run("pods", day, options=options, home=tmp_path).path

    return run


def roll_up(folders, output, **options):
    sources = [SourceDataset("pods", folder.name, folder, {}) for folder in folders]
    inputs = [
        InputFile(**vars(file) | {"name": f"pods/{folder.name}/{file.name}"})
        for folder in folders
        for file in list_files(folder)
        if PIPELINE.rollup.recognises(file.name)
    ]
    with direct_job(pods.PodsOptions.parse(options), [], output) as job:
        return run_stages(
            PIPELINE.rollup, replace(job, inputs=inputs, sources=sources, partition=output.name)
        )


@pytest.mark.parametrize(
    "options",
    [
        {"target": "kwok", "times": True, "gang": "volcano", "speedup": 10},
        {"load": 30, "phases": "completed"},
    ],
    ids=["kwok", "load"],
)
def test_overlapping_days_equal_one_run_also_in_two_steps(publish, tmp_path, options):
    write_sacct(tmp_path / "all/sacct.txt", 90, days=3)
    write_sinfo(tmp_path / "all/sinfo.txt", 4)
    header, *rows = (tmp_path / "all/sacct.txt").read_text().splitlines(keepends=True)
    nodes = (tmp_path / "all/sinfo.txt").read_text()
    days = [
        publish(
            day,
            {f"sacct-{day}.txt": header + "".join(rows[first : first + 40]), "sinfo.txt": nodes},
            **options,
        )
        for day, first in {"2026-01-05": 0, "2026-01-06": 25, "2026-01-07": 50}.items()
    ]
    whole = pods.convert(tmp_path / "all", tmp_path / "whole", pods.PodsOptions.parse(options))

    summary = roll_up(days, tmp_path / "month", **options)
    roll_up(days[:2], tmp_path / "week", **options)
    roll_up([tmp_path / "week", days[2]], tmp_path / "twice", **options)

    assert summary.figures == whole.figures
    assert summary.set_aside["listed_again"] > 0
    for folder in ("month", "twice"):
        assert files(tmp_path / folder).items() >= files(tmp_path / "whole").items()


def test_runs_ends_and_new_nodes_come_together_and_are_simulated(publish, tmp_path):
    header, *_, running = SACCT.splitlines(keepends=True)
    ended = running.replace("RUNNING", "REQUEUED").replace("Unknown", "2026-01-05T10:34:00")
    again = ended.replace("T10:", "T12:")
    days = [
        publish("a", {"sacct.txt": SACCT, "sinfo.txt": SINFO}, epoch="2026-01-01"),
        publish("b", {"sacct.txt": header, "sinfo.txt": SINFO}),
        publish("c", {"jobs.csv": header + ended + again, "sinfo.txt": SINFO.replace("01-02", "02-03")}),
    ]

    summary = roll_up(days, tmp_path / "month", simulate="packing", target="kwok")

    found = documents(tmp_path / "month/jobs/jobs.yaml", "Pod")
    assert list(map(name, found)) == ["job-101-0", "job-101-1", "job-103-0", "job-103-run-2-0"]
    assert (summary.figures["nodes"], summary.warnings) == (4, [])
    [variant] = json.loads((tmp_path / "month/jobs/simulation/simulation.json").read_text())["variants"]
    assert (variant["pods_placed"], variant["duration_seconds"]) == (4, 26 * 3600)


def test_lists_with_different_names_stay_apart_and_a_reused_name_is_another_pod(publish, tmp_path):
    later = FULL + "plain,1000,1024,0,0,,BE,Running,9000,9100,9000\n"
    days = [
        publish("a", {"training.csv": PODS, "serving.csv": later, "nodes.csv": NODES}),
        publish("b", {"training.csv": later + PODS.splitlines(keepends=True)[2], "nodes.csv": NODES}),
    ]

    summary = roll_up(days, tmp_path / "month")

    assert {r["name"]: r["pods"] for r in summary.details["pod_lists"]} == {"serving": 1, "training": 5}


def test_the_manuals_monthly_feed_asks_what_eight_more_gpus_would_do(samples, tmp_path):
    manual = re.search("```yaml\n(feeds:.*?)```", (ROOT / "docs/simulate.md").read_text(), re.DOTALL)[1]
    (tmp_path / "tailrace.yaml").write_text(manual + "  usage: {pipeline: pods}\n")
    for day in ("2026-01-05", "2026-01-06"):
        tailrace.run("usage", day, input=samples / "pods/slurm", home=tmp_path)

    month = tailrace.run("what-if", "2026-01", options={"accept": ["missing-sources"]}, home=tmp_path).path

    rows = tailrace.query("FROM \"what-if\".simulation WHERE policy = 'packing'", home=tmp_path)
    assert list(rows["gpus"]) == [192, 200]
    assert rows["mean_wait_seconds"][0] > rows["mean_wait_seconds"][1]
    for number, lists in enumerate([samples / "pods/slurm", month]):
        direct = pods.simulate(
            lists, tmp_path / str(number), "packing", pods.PodsOptions(queueing="backfill")
        )
        assert direct.details["simulation"][0]["mean_wait_seconds"] == rows["mean_wait_seconds"][0]


def test_sources_that_cannot_be_added_up_are_explained(publish, tmp_path):
    slurm = publish("a", {"sacct.txt": SACCT})
    helios = publish("b", {"log.csv": HELIOS}, accept="lost-rows")
    (tmp_path / "old").mkdir()

    with pytest.raises(InputError, match="its Slurm pods cannot be joined to the Helios pods"):
        roll_up([slurm, helios], tmp_path / "month")
    with pytest.raises(InputError, match=r"keeps no rows for a roll-up.*tailrace run pods --partition old"):
        roll_up([tmp_path / "old", slurm], tmp_path / "month")
