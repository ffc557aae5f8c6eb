from collections import Counter

import pytest

from benchmarks.generators.pods import write_pods
from tailrace.sdk.errors import InputError
from tests.pods.lists import DLRM, NODES, PODS, SHORT, SPOT_JOBS, SPOT_NODES, A, annotations, files, name

CAPACITY = 10
QUARTERS = SHORT + "".join(f"p{number},1,1,1,250,\n" for number in range(16))


def names(result):
    return list(map(name, result.pods))


@pytest.mark.parametrize(
    ("options", "kept", "set_aside"),
    [
        ({"start": "50", "end": "1h"}, ["share", "pair"], {"outside_window": 2}),
        ({"epoch": "2026-01-01", "start": "2026-01-01T00:01:00Z"}, ["pair", "whole"], {"outside_window": 2}),
        ({"gpu_models": "v100"}, ["pair"], {"other_gpu_models": 3}),
        ({"gpu_models": "any,T4"}, ["share", "pair", "whole"], {"other_gpu_models": 1}),
        ({"qos": "ls", "phases": "Running"}, ["share"], {"other_qos": 2, "other_phase": 1}),
    ],
)
def test_windows_and_filters_account_for_every_row(convert, options, kept, set_aside):
    result = convert(PODS, **options)

    assert (names(result), result.summary.set_aside) == (kept, set_aside)


def test_a_pod_from_before_the_trace_counts_as_created_at_its_start(convert):
    assert names(convert(DLRM, end="20")) == ["instance-7", "instance-8"]


def test_a_filter_that_matches_nothing_lists_what_there_is(convert):
    result = convert(PODS, NODES, qos="Gold", accept="no-pods")

    assert result.pods == []
    assert "no pod has 'Gold' in qos. There are: 'BE', 'Burstable', 'LS'." in result.warnings
    assert "the options leave no pod" in result.warnings


@pytest.mark.parametrize("load", [0.5, 1.3, 5])
def test_load_is_met_from_below_to_within_one_pod(convert, tmp_path, load):
    write_pods(tmp_path / "list", 60)
    many_nodes = NODES + "".join(f"n{number},1,1,8,T4\n" for number in range(5))

    result = convert((tmp_path / "list").read_text(), many_nodes, load=load, accept="unfit-pods")

    gpus = [annotations(pod) for pod in result.pods if annotations(pod)]
    total = sum(int(gpu[A + "gpu-count"]) * int(gpu[A + "gpu-milli"]) for gpu in gpus) / 1000
    assert 0 <= load * (CAPACITY + 40) - total < 8
    assert total == result.summary.figures["gpus_requested"]


def test_a_seed_gives_the_same_sample_for_ever_and_another_seed_another(convert):
    result = convert(QUARTERS, NODES, load=0.1, seed=7)

    assert names(result) == ["p3", "p6", "p11", "p12"]
    assert names(convert(QUARTERS, NODES, load=0.1, seed=8)) != names(result)
    assert set(names(convert(QUARTERS, NODES, load=0.2, seed=7))) > set(names(result))
    assert result.summary.set_aside == {"not_sampled": 12}


def test_inflation_keeps_the_list_and_adds_named_copies(convert):
    result = convert(QUARTERS, NODES, load=1)

    assert names(result)[:17] == [*(f"p{number}" for number in range(16)), "p0-copy-1"]
    assert Counter(pod.partition("-")[2] for pod in names(result)) == {"": 16, "copy-1": 16, "copy-2": 8}
    assert result.summary.details["pod_lists"][0]["rows_copied"] == 24


def test_a_copied_job_is_a_whole_gang_of_its_own(convert):
    result = convert(SPOT_JOBS, SPOT_NODES, load=49 / 9)

    gangs = Counter(pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] for pod in result.pods)
    assert gangs == {"job-7": 1, "job-8": 3, "job-7-copy-1": 1, "job-8-copy-1": 3}


def test_a_copy_cannot_take_a_name_that_is_in_use(convert):
    with pytest.raises(InputError, match="'a-copy-1' is also the name on line 3"):
        convert(SHORT + "a,1,1,1,1000,\na-copy-1,1,1,1,1000,\n", NODES, load=0.4)


def test_load_needs_gpus_on_both_sides(convert):
    with pytest.raises(InputError, match="needs a node list with GPUs"):
        convert(PODS, load=1)
    with pytest.raises(InputError, match="needs pods that request GPUs"):
        convert(PODS, NODES, load=1, qos="BE")


def test_speedup_squeezes_times_towards_the_first(convert):
    share, pair = map(annotations, convert(PODS, times=True, speedup=10, start="50", end="200").pods)

    times = [pod[f"{A}{event}-time"][14:] for pod in (share, pair) for event in ("creation", "deletion")]
    assert times == ["00:50Z", "01:10Z", "00:55Z", "01:25Z"]


def test_the_summary_holds_what_repeats_the_shaping(convert):
    first = convert(PODS, NODES, times=True, load=0.9, seed=3, qos="LS", end="1h", speedup=2)

    again = convert(PODS, NODES, times=True, **first.summary.details["shaping"])

    assert files(again.folder) == files(first.folder)


@pytest.mark.parametrize(
    ("options", "pod_count"),
    [({"target": "kwok"}, 13), ({"target": "kwok", "gpu_resource": A + "gpu-milli"}, 52), ({}, 52)],
)
def test_load_and_figures_count_what_the_scheduler_will_see(convert, options, pod_count):
    result = convert(QUARTERS, NODES, load=1.3, **options)

    assert len(result.pods) == pod_count
    assert result.summary.figures["gpus_requested"] == 13
    shares = result.summary.chart_data["pods"]["gpu_shares"]
    assert shares["1" if pod_count == 13 else "up to ¼"] == pod_count
