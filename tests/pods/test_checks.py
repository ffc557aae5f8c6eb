"""Bad rows are refused with their place, and no input ends in anything but one of our errors."""

import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace import pods
from tailrace.pods.manifests import rules
from tailrace.pods.workload.fitting import Fitter
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import InputError, InputErrors, TailraceError
from tests.pods.lists import (
    AWKWARD,
    DLRM,
    FAMILIES,
    FULL,
    NODES,
    PODS,
    SHORT,
    SPOT_JOBS,
    SPOT_NODES,
    TARGETS,
    as_csv,
    files,
    name,
)


def check_all_reported(convert, header, faults, **options):
    """`faults` has a row, a column and a part of the cause for each line after the header."""
    with pytest.raises(InputErrors) as raised:
        convert(header + "".join(f"{row}\n" for row, *_ in faults), **options)
    expected = [
        (f"line {n}, column {column}", cause) for n, (_, column, cause) in enumerate(faults, 2) if column
    ]
    assert [error.place for error in raised.value.errors] == [place for place, _ in expected]
    for error, (_, cause) in zip(raised.value.errors, expected, strict=True):
        assert cause in error.cause


def test_every_bad_pod_is_reported_at_once(convert):
    rest = ",LS,Running,0,1,0"
    faults = [
        ("good,1,1,0,0," + rest, None, None),
        ("good,1,1,0,0," + rest, "name", "'good' is also the name on line 2"),
        ("Pod_1,1,1,0,0," + rest, "name", "is not a valid name"),
        ("x" * 254 + ",1,1,0,0," + rest, "name", "at most 253"),
        (",1,1,0,0," + rest, "name", "has no value"),
        ("a,,1,0,0," + rest, "cpu_milli", "has no value"),
        ("b,-1,1,0,0," + rest, "cpu_milli", "is negative"),
        ("c,inf,1,0,0," + rest, "cpu_milli", "is not a number"),
        ("d,1,1e15,0,0," + rest, "memory_mib", "is too large"),
        ("e,1,1,1.5,1000," + rest, "num_gpu", "is not a whole number"),
        ("f,1,1,1,1001," + rest, "gpu_milli", "is not between 0 and 1,000"),
        ("g,1,1,2,500," + rest, "gpu_milli", "makes the simulator panic"),
        ("h,1,1,1,500,T4|a b" + rest, "gpu_spec", "not a valid label value"),
        ("k,1,1,1,500," + "T4|" * 3000 + rest, "gpu_spec", "longer than 8,192 bytes"),
        ("i,1,1,0,0,,LS,Running,5,4,5", "deletion_time", "is before the time in 'creation_time'"),
        ("j,1,1,0,0,,LS,Running,1.7e12,,", "creation_time", "in another unit?"),
    ]
    check_all_reported(convert, FULL, faults, target="kwok")


def test_every_bad_node_is_reported_at_once(convert):
    faults = [
        ("x" * 64 + ",1,1,0,", "sn", "at most 63"),
        ("a,1,1,-1,", "gpu", "is not between"),
        ("b,1,1,1,Tesla T4", "model", "not a valid label value"),
        ("b,1,1,1,T4", "sn", "is also the name on line 4"),
    ]
    check_all_reported(convert, NODES.splitlines(keepends=True)[0], faults)


def test_bad_rows_of_the_later_traces(convert):
    rest = ",1,1,1,1,1,1,-1,,,"
    instances = [
        ("i_1,HN,app,2,1,1,1" + rest, "cpu_limit", "is below the request in cpu_request"),
        ("i-1,HN,app,1,1,1,1" + rest, "instance_sn", "is also the name on line 2"),
        ("i_2,HN,app,1,1,1,2" + rest, "gpu_limit", "differs from the request"),
        ("i_3,HN,my app,1,1,1,1" + rest, "app_name", "not a valid label value"),
    ]
    jobs = [
        ("1,1,A10,1,1.5,1,0,1,HP", "gpu_request", "neither a share of one GPU nor whole GPUs"),
        ("2,1,A10,1,1,0,0,1,HP", "worker_num", "is not between 1 and"),
        ("1.2E+18,1,A10,1,1,1,0,1,HP", "job_name", "rounded by a spreadsheet"),
    ]
    check_all_reported(convert, DLRM.splitlines(keepends=True)[0], instances)
    check_all_reported(convert, SPOT_JOBS.splitlines(keepends=True)[0], jobs)


def test_the_list_of_faults_has_a_limit_and_covers_both_files(convert):
    with pytest.raises(InputErrors, match=r"(?s)^501 problems.*nodes.csv, line 5.*pods.csv.*and 481 more"):
        convert(SHORT + "".join(f"p{n},x,1,0,0,\n" for n in range(500)), NODES + "N,1,1,0,\n")


def test_after_a_bad_row_the_earlier_output_is_as_it_was(tmp_path):
    for stem in "ab":
        (tmp_path / f"{stem}.csv").write_text(PODS.replace("plain", stem))
    pods.convert(tmp_path, tmp_path / "out")
    (tmp_path / "a.csv").write_text(SHORT + "new,1,1,0,0,\n")
    (tmp_path / "b.csv").write_text(SHORT + "Bad,1,1,0,0,\n")
    before = files(tmp_path)

    with pytest.raises(InputError, match=r"b\.csv, line 2"):
        pods.convert(tmp_path, tmp_path / "out")

    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a/x.csv", "b/X.tsv"], "the same folder as"), (["manifest.json.csv"], "cannot be called")],
)
def test_lists_cannot_overwrite_each_other_or_the_datasets_files(tmp_path, names, message):
    for file in map(tmp_path.joinpath, names):
        file.parent.mkdir(exist_ok=True)
        file.write_text(PODS)

    with pytest.raises(InputError, match=message):
        pods.convert(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("target", TARGETS)
def test_a_list_with_no_rows_gives_no_pods_and_a_warning(convert, target):
    result = convert(FULL, NODES.splitlines()[0], target=target, times=True)

    assert result.pods == []
    assert "pods: the list has no rows." in result.warnings


def test_pods_that_fit_no_node_are_a_doubt(convert):
    rows = "fits,64000,1,8,1000,\nmany,1,1,4,1000,T4\nodd,1,1,1,9,T4 \nfat,1,131073,0,0,\n"

    with pytest.raises(DoubtfulResult, match="unfit-pods"):
        convert(SHORT + rows, NODES)
    result = convert(SHORT + rows, NODES, accept="unfit-pods")
    few = convert(SHORT + rows + "".join(f"p{n},1,1,8,1000,\n" for n in range(60)), NODES)

    assert len(result.pods) == 4
    assert (
        "fit no node of nodes: 3 of 4, such as 'many' (line 3), 'odd' (line 4), 'fat' (line 5)."
        in result.warnings
    )
    assert "no node can have the GPU model 'T4 '" in result.warnings
    assert "fit no node of nodes: 3 of 64" in few.warnings


def _rows(models):
    size = st.integers(0, 3).map(float)
    return st.lists(
        st.tuples(size, size, st.sampled_from(models), st.sampled_from([None, "x", "y"])), max_size=6
    )


@settings(max_examples=50)
@given(_rows([None, "A", "B", "A|B", "AB"]), _rows([None, "A", "B"]))
def test_fitting_agrees_with_trying_every_node(asked, offered):
    # An address belongs to one node.
    offered = list({row[3] or number: row for number, row in enumerate(offered)}.values())

    def frame(rows, model):
        amounts = {name: np.array([row[i] for row in rows]) for i, name in enumerate(["gpus", "cpu"])}
        names = enumerate([model, "node_ip"], 2)
        return amounts | {name: pa.array([row[i] for row in rows], pa.string()) for i, name in names}

    def fits(pod, node):
        has_model = pod[2] is None or node[2] in pod[2].split("|")
        return pod[0] <= node[0] and pod[1] <= node[1] and has_model and pod[3] in (None, node[3])

    unfit = Fitter(frame(offered, "gpu_model"), ["cpu"]).fit_no_node(frame(asked, "gpu_models"))

    assert np.array_equal(unfit, [not any(fits(pod, node) for node in offered) for pod in asked])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pod_list", "node_list"), [(PODS, NODES), (DLRM, NODES), (SPOT_JOBS, SPOT_NODES)], ids=FAMILIES[:3]
)
def test_damaged_lists_give_valid_pods_or_one_of_our_errors(convert, pod_list, node_list):
    rng = random.Random(0)
    cells = [*AWKWARD, *["", "0", "1", "0.4", "1e9", "1e308", "-0", "nan", "9" * 30, "|"] * 8]
    choices = [{}, {"times": True, "speedup": 3}, {"load": 2}, {"end": "1m"}]

    def damaged(text):
        header, *rows = (line.split(",") for line in text.splitlines())
        column, cell = rng.randrange(len(header)), rng.choice(cells)
        for row in rng.choice([rows, rows[:1], []]):
            row[column] = cell
        return as_csv([header, *rows])

    converted = 0
    for _ in range(30):
        try:
            result = convert(
                damaged(pod_list),
                damaged(node_list),
                target=rng.choice(TARGETS),
                accept="all",
                **rng.choice(choices),
            )
        except TailraceError:
            continue
        converted += 1
        names = list(map(name, result.pods))
        assert len(set(names)) == result.summary.figures["pods"]
        assert all(map(rules.NAME.allows, names))
    assert converted
