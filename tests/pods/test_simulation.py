"""Simulations: cases worked out on paper, a plain model of the rules, and the published results."""

import csv
import json
import random

import pyarrow.parquet as pq
import pytest

import tailrace as library
from tailrace import pods
from tailrace.pods.options import POLICIES
from tailrace.pods.simulating import queueing
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import TailraceError
from tests.pods.lists import NODES, PODS, SHORT, files
from tests.reports import drawn_charts

TIMED = "name,cpu_milli,num_gpu,gpu_milli,creation_time,deletion_time\n"


@pytest.fixture
def simulate(tmp_path):
    """Returns the columns of the first policy's pods."""

    def run(listed, cluster, policy="best-fit", **options):
        (tmp_path / "pods.csv").write_text(listed)
        parsed = pods.PodsOptions.parse({"cluster": cluster, "seeds": 1, **options})
        summary = pods.simulate(tmp_path / "pods.csv", tmp_path / "out", [policy], parsed)
        folder = tmp_path / "out" / summary.details["simulation"][0]["folder"]
        return pq.read_table(folder / "pods.parquet").to_pydict()

    return run


def sacct(*jobs):
    """Each job is its arrival, running time, nodes, GPUs on each, and perhaps its time limit in minutes."""
    rows = (
        f"{number}|{10**9 + arrival}|{10**9 + arrival}"
        f"|{'Unknown' if running is None else 10**9 + arrival + running}"
        f"|{limit[0] if limit else ''}|cpu={nodes},gres/gpu={nodes * gpus},node={nodes}\n"
        for number, (arrival, running, nodes, gpus, *limit) in enumerate(jobs)
    )
    return "JobID|Submit|Start|End|TimelimitRaw|AllocTRES\n" + "".join(rows)


@pytest.mark.parametrize(
    ("rule", "starts"),
    [("fifo", [0, 100, 150, 150]), ("skip", [0, 220, 20, 100]), ("backfill", [0, 100, 150, 30])],
)
def test_each_way_of_queueing(simulate, rule, starts):
    """The first job leaves 2 of 4 GPUs. The second needs all, the third is long, and the fourth short."""
    jobs = sacct((0, 100, 1, 2), (10, 50, 1, 4), (20, 200, 1, 2), (30, 60, 1, 2))

    assert simulate(jobs, "1x gpus=4 cpu=8", queueing=rule)["start_seconds"] == starts


def test_backfill_goes_by_time_limits_and_gives_away_what_the_first_job_leaves(simulate):
    jobs = sacct((0, 100, 1, 2), (10, 50, 1, 3), (20, 10, 1, 2, 60), (30, 900, 1, 1), (40, 900, 1, 1))

    assert simulate(jobs, "1x gpus=4 cpu=8", queueing="backfill")["start_seconds"] == [0, 100, 150, 30, 150]


@pytest.mark.parametrize("rule", queueing.QUEUEING)
def test_a_gang_starts_whole_and_on_different_nodes(simulate, rule):
    result = simulate(sacct((0, 100, 1, 4), (10, 50, 2, 1)), "2x gpus=4 cpu=8", queueing=rule)

    assert result["start_seconds"] == [0, 100, 100]
    assert set(result["node"][1:]) == {"node-0000", "node-0001"}


@pytest.mark.parametrize("rule", queueing.QUEUEING)
def test_a_job_that_can_never_start_holds_up_no_other(simulate, rule):
    jobs = sacct((0, None, 1, 1), (0, 500, 1, 1), (1, 5, 1, 8), (2, 5, 1, 4), (3, 5, 1, 1))

    with pytest.raises(DoubtfulResult, match="unfit-pods"):
        simulate(jobs, "1x gpus=4 cpu=8", queueing=rule)
    result = simulate(jobs, "1x gpus=4 cpu=8", queueing=rule, accept="unfit-pods")

    assert result["outcome"] == ["running", "finished", "never_placed", "never_placed", "finished"]
    assert result["wait_seconds"][-1] == 0


def test_waits_that_leave_out_many_pods_are_a_doubt(simulate):
    with pytest.raises(
        DoubtfulResult, match="never places on cluster, and that have no waiting time: 1 of 2"
    ):
        simulate(sacct((0, None, 1, 4), (1, 5, 1, 1)), "1x gpus=4 cpu=8")


def test_shares_do_not_span_gpus_and_count_whole_for_kubernetes(simulate):
    listed = TIMED + "a,1,1,600,0,10\nb,1,1,600,0,20\nc,1,1,400,0,20\nd,1,1,500,0,5\n"

    assert simulate(listed, "1x gpus=2 cpu=8")["start_seconds"] == [0, 0, 0, 10]
    assert simulate(listed, "1x gpus=2 cpu=8", target="kwok")["start_seconds"] == [0, 0, 10, 20]


def test_slices_and_types_are_used_only_by_who_asks_for_them(simulate, tmp_path):
    (tmp_path / "sinfo.txt").write_text(
        "NODELIST|CPUS|MEMORY|GRES\nn|64|9999|gpu:T4:1,gpu:h200:1,gpu:1g.18gb:7\n"
    )
    requests = [":1g.18gb=6", ":1g.18gb=2", ":t4=1", ":t4=1", "=1", "=1"]
    rows = (f"{n}|1767607200|1767607210|cpu=1,node=1,gres/gpu{gres}\n" for n, gres in enumerate(requests))

    result = simulate(
        "JobID|Start|End|AllocTRES\n" + "".join(rows), [], nodes=str(tmp_path / "sinfo.txt"), queueing="skip"
    )

    assert result["start_seconds"] == [0, 10, 0, 10, 0, 10]


def plain_starts(jobs, rule, nodes):
    """The rules with no cache and no shortcut, for jobs that take whole nodes."""
    starts, waiting, running, now = {}, [], [], -1
    while len(starts) < len(jobs):
        now = min([job[0] for job in jobs if job[0] > now] + [end for end, _, _ in running])
        running = [job for job in running if job[0] > now]
        waiting += [number for number, job in enumerate(jobs) if job[0] == now]
        promise = None
        for number in list(waiting):
            _, seconds, size, _, minutes = jobs[number]
            free, expected = nodes - sum(job[2] for job in running), now + max(seconds, minutes * 60)
            if size <= free and (not promise or expected <= promise[0] or size <= promise[1]):
                if promise and expected > promise[0]:
                    promise[1] -= size
                starts[number] = now
                waiting.remove(number)
                running.append((now + seconds, expected, size))
            elif rule == "fifo":
                break
            elif rule == "backfill" and not promise:
                spare = {
                    at: free - size + sum(job[2] for job in running if job[1] <= at) for _, at, _ in running
                }
                promise = list(min(pair for pair in spare.items() if pair[1] >= 0))
    return [starts[number] for number, job in enumerate(jobs) for _ in range(job[2])]


@pytest.mark.parametrize("rule", queueing.QUEUEING)
@pytest.mark.parametrize("seed", range(3))
def test_queues_agree_with_a_plain_model(simulate, rule, seed):
    rng = random.Random(seed)
    arrivals = sorted([0, *(rng.randrange(0, 9000, 20) for _ in range(200))])
    jobs = [
        (at, rng.randrange(20, 300, 20), rng.choice([1, 1, 2, 3, 6]), 2, rng.choice([0, 0, 4]))
        for at in arrivals
    ]

    result = simulate(sacct(*jobs), "6x gpus=2 cpu=8", POLICIES[seed], queueing=rule)

    assert result["start_seconds"] == plain_starts(jobs, rule, 6)


@pytest.mark.parametrize(("policy", "rule"), list(zip(POLICIES, queueing.QUEUEING * 2, strict=True)))
def test_no_node_is_ever_overfull(samples, simulate, policy, rule):
    text = (samples / "pods/day-1/training.csv").read_text()
    asked = {row["name"]: row for row in csv.DictReader(text.splitlines())}

    result = simulate(
        text, "4x gpus=8 cpu=96 memory=280G", policy, queueing=rule, ignore_models=True, accept="all"
    )

    events, used = [], {}
    for pod, node, gpus, start, end in zip(
        *map(result.get, ["name", "node", "gpus", "start_seconds", "end_seconds"]), strict=True
    ):
        amounts = (round(gpus * 1000), int(asked[pod]["cpu_milli"]), int(asked[pod]["memory_mib"]))
        events += [(start, 1, node, amounts), (end, -1, node, amounts)] if node else []
    for _, sign, node, amounts in sorted(events):
        used[node] = [
            total + sign * amount for total, amount in zip(used.get(node, [0] * 3), amounts, strict=True)
        ]
        assert all(total <= most for total, most in zip(used[node], (8000, 96000, 280 * 1024), strict=True))
    assert len(events) > 1400 and max(filter(None, result["wait_seconds"])) > 0


def best_fit(node, pod):
    return int(
        100 * (1 - (node.free_cpu_cores - pod.cpu_cores) / 192 - (sum(node.free_gpus) - pod.gpus) / 16)
    )


def test_ones_own_policy_is_a_scoring_function(samples, simulate):
    lines = (samples / "pods/day-1/training.csv").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if line.split(",")[4] in ("gpu_milli", "0", "1000"))
    cluster = "9x gpus=8 cpu=96 memory=768G, 9x gpus=2 cpu=64 memory=256G"

    own, built_in = (simulate(text, cluster, policy, ignore_models=True) for policy in (best_fit, "best-fit"))

    assert own == built_in


@pytest.mark.parametrize(
    ("listed", "policy", "options", "message"),
    [
        (PODS, "best", {}, "'best' is no policy"),
        (PODS, lambda node, pod: 1 / 0, {}, "failed with ZeroDivisionError"),
        (PODS, lambda node, pod: float("nan"), {}, "must be a finite number"),
        (SHORT + "a,1,1,1,1000,\n", "fgd", {}, "no creation and deletion times. Set the load option"),
        (SHORT + "a,1,1,0,0,\n", "fgd", {"load": 1}, "needs pods that request GPUs"),
        (SHORT + "a,1,1,1,1,\n", "fgd", {"load": 1000}, "would take over 5,000,000 pods"),
        (PODS, "fgd", {"qos": "gold"}, "no job to simulate: the options leave no pod"),
        (PODS, "fgd", {"cluster": []}, "without nodes"),
    ],
    ids=range(8),
)
def test_what_cannot_be_simulated_is_explained(simulate, tmp_path, listed, policy, options, message):
    with pytest.raises(TailraceError, match=message):
        simulate(listed, policy=policy, **{"cluster": "1x gpus=8 cpu=96", "ignore_models": True} | options)

    assert not (tmp_path / "out").exists()


def test_policies_clusters_and_seeds_side_by_side_give_the_same_bytes(samples, tmp_path, tailrace):
    day, more = samples / "pods/day-1", "+8x gpus=8 cpu=96 memory=768G model=G2"
    flags = ["--policy", "random", "--policy", "fgd", "--cluster", more, "--seeds", 3, "--json"]
    options = pods.PodsOptions(nodes=str(day / "nodes.csv"), other_clusters=[more], seeds=3, threads=1)

    printed = tailrace(
        "pods", "simulate", day / "training.csv", "--nodes", day / "nodes.csv", *flags, "-o", tmp_path / "a"
    )
    pods.simulate(day / "training.csv", tmp_path / "b", ["random", "fgd"], options)

    figures = json.loads(printed.stdout)
    assert [(row["policy"], row["nodes"]) for row in figures] == [
        ("random", 40),
        ("fgd", 40),
        ("random", 48),
        ("fgd", 48),
    ]
    assert figures[2]["mean_wait_seconds"] < figures[0]["mean_wait_seconds"]
    assert figures[0]["margins"]["mean_wait_seconds"] > 0
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert {"Mean wait", "GPUs in use", "Waiting time"} <= set(drawn_charts(tmp_path / "a/report.html"))
    assert len(pods.compare_replays([tmp_path / "a"]).details["figures"]) == 4


def test_a_feed_simulates_with_a_policy_from_a_file(tmp_path):
    landing = tmp_path / "landing/pods/day"
    landing.mkdir(parents=True)
    (landing / "pods.csv").write_text(PODS)
    (landing / "nodes.csv").write_text(NODES)
    (tmp_path / "mine.py").write_text("def emptiest(node, pod):\n    return sum(node.free_gpus)\n")
    options = {
        "simulate": ["fgd", "emptiest"],
        "policy_file": str(tmp_path / "mine.py"),
        "load": 0.9,
        "seeds": 2,
    }

    dataset = library.run("pods", "day", options=options, home=tmp_path).path

    rows = library.query("SELECT policy, seed, allocated_percent FROM pods.simulation", home=tmp_path)
    assert list(rows["policy"]) == ["fgd", "fgd", "emptiest", "emptiest"]
    assert rows["allocated_percent"].between(30, 90).all()
    assert "GPUs that are wanted but stay idle" in drawn_charts(dataset / "report.html")


@pytest.mark.slow
@pytest.mark.parametrize("pod_list", ["default", "gpushare100", "gpuspec33", "multigpu50"])
def test_the_published_allocation_is_reproduced(reference_data, tmp_path, pod_list):
    data, stem = reference_data / "pods", f"openb_pod_list_{pod_list}"
    rows = csv.DictReader((data / "expected/fgd_allocation.csv").read_text().splitlines())
    published = {row["policy"]: float(row["allocated_at_130"]) for row in rows if row["pod_list"] == stem}
    options = pods.PodsOptions(nodes=str(data / "openb_node_list_gpu_node.csv"), load=1.3)

    summary = pods.simulate(data / f"{stem}.csv", tmp_path, POLICIES, options)

    found = {variant["policy"]: variant["allocated_percent"] for variant in summary.details["simulation"]}
    assert found == pytest.approx(published, abs=0.5)
