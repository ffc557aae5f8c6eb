import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.pods.readers.units import parse_quantity
from tailrace.sdk.errors import InputError, TailraceError
from tests.pods.lists import HELIOS, PODS, SACCT, A, annotations, files, name, resources, sizes

MAP = """\
version: 1
pods:
  columns: {name: Pod, cpu: CPU, memory: RAM, gpus: GPUs, created: Started, duration: Seconds}
  units: {cpu: quantity, memory: quantity, time: dates}
  defaults: {gpus: 0}
  labels: {example.com/team: Team}
  annotations: {note: Note}
  name_prefix: lab-
  tidy_names: true
nodes:
  columns: {name: Host, cpu: Cores, memory: GB, gpus: Cards, gpu_model: Type}
  units: {memory: GB}
"""
HEADER = "Pod,Team,CPU,RAM,GPUs,Started,Seconds,Note\n"
EXPORT = HEADER + (
    "Train A,vision,500m,16Gi,0.5,2026-01-15T10:00:00+01:00,90,first: run\n"
    "Serve_B,,2,1G,<none>,2026-01-16 11:00,,\n"
    "idle,no,1,1Mi,,,,\n"
)


def test_a_map_reads_ones_own_export(convert):
    result = convert(EXPORT, "Host,Cores,GB,Cards,Type\nbox,8,100,1,2080\n", MAP, times=True)
    train, serve, idle = result.pods

    assert list(map(name, result.pods)) == ["lab-train-a", "lab-serve-b", "lab-idle"]
    assert resources(train)["requests"] == {"cpu": "500m", "memory": "16384Mi"}
    assert resources(serve)["requests"] == {"cpu": "2000m", "memory": "954Mi"}
    assert annotations(train) == {
        A + "gpu-count": "1",
        A + "gpu-milli": "500",
        A + "creation-time": "2026-01-15T09:00:00Z",
        A + "deletion-time": "2026-01-15T09:01:30Z",
        "note": "first: run",
    }
    assert annotations(serve) == {A + "creation-time": "2026-01-16T11:00:00Z"}
    assert idle["metadata"]["labels"] == {"example.com/team": "no"}
    assert result.nodes[0]["status"]["capacity"]["memory"] == "95367Mi"
    assert result.nodes[0]["metadata"]["labels"][A + "gpu-card-model"] == "2080"


def test_published_lists_are_still_recognised_beside_a_map(convert):
    assert files(convert(PODS, column_map=MAP).folder) == files(convert(PODS).folder)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,,1,16GB,0,,,", "column RAM: '16GB' is not a quantity"),
        ("a,,1,512m,0,,,", "column RAM: '512m' is under half a MiB"),
        ("a,,1,1Gi,0,01/02/2026 10:00,,", "column Started: .* day or the month first"),
        ("a,,1,1Gi,0,1969-01-01,,", "column Started: .* before the epoch"),
        ("a,,1,1Gi,0,,," + "x" * 230_000, "column Note: .* what Kubernetes allows for annotations"),
    ],
    ids=range(5),
)
def test_bad_cells_are_named_by_the_exports_own_columns(convert, row, message):
    with pytest.raises(InputError, match=f"pods.csv, line 2, {message}"):
        convert(f"{HEADER}{row}\n", column_map=MAP)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 3", "map.yaml, version: .* up to version 2, not '3'"),
        ("pods:", "pod:", "Did you mean pods?"),
        ("memory: RAM", "memroy: RAM", "pods.columns: .* Did you mean memory?"),
        ("name: Pod, ", "", "say which column holds name"),
        ("{gpus: 0}", "{disk: 0}", "pods.defaults: unknown key 'disk'"),
        ("time: dates", "time: hours", "'hours' is no unit of time"),
        ("{note: Note}", "{my note: Note}", "not a valid key"),
        ("duration: Seconds", "duration: Seconds, deleted: Note", "deleted or duration, not both"),
        ("memory: RAM", "memory: Memory", "pods.csv, header: no column 'Memory', which the column map names"),
        (MAP, "", "expected a `pods:` or a `nodes:` section"),
    ],
    ids=range(10),
)
def test_a_bad_map_is_explained(convert, old, new, message):
    with pytest.raises(TailraceError, match=message):
        convert(EXPORT, column_map=MAP.replace(old, new))


@given(st.integers(0, 10**6), st.sampled_from([("", 1), ("m", 1e-3), ("k", 1e3), ("Gi", 2**30), ("e3", 1e3)]))
def test_quantities(number, suffix):
    assert parse_quantity(f"{number}{suffix[0]}") == pytest.approx(number * suffix[1])


@given(st.text("0123456789.eE+-mKiGx ", max_size=8))
def test_any_text_is_a_quantity_or_nan(text):
    value = parse_quantity(text)

    assert math.isnan(value) or value >= 0


SECOND = """\
version: 2
pods:
  header: [job, task, state, nodes, cpu, cpu_max, gpu, mem]
  columns: {name: [job, task], workers: nodes, cpu: cpu, cpu_limit: cpu_max, gpus: gpu, memory: mem}
  units: {cpu: percent, gpus: percent, memory: GiB}
  totals: [cpu, gpus]
  keep: {state: [done, "fail*"]}
  skip: {task: ["*.step", ""]}
"""
HEADLESS = (
    "a,train,DONE,3,1000,1050,1600,2\n"
    "a,0.step,DONE,,,,,\n"
    "b,eval,failed twice,2,100,,50,1\n"
    "c,eval,waiting,?,?,?,?,?\n"
    "d,,done,1,1,1,1,1\n"
)


def test_totals_percent_names_filters_and_no_header(convert):
    result = convert(HEADLESS, column_map=SECOND)

    assert sizes(result.pods) == {
        "a-train-0": (6, 4, 2048),
        "a-train-1": (5, 3, 2048),
        "a-train-2": (5, 3, 2048),
        "b-eval-0": (0.25, 0.5, 1024),
        "b-eval-1": (0.25, 0.5, 1024),
    }
    assert [resources(pod)["limits"]["cpu"] for pod in result.pods[:3]] == ["4167m", "3167m", "3166m"]
    assert result.summary.set_aside == {"filtered_by_state": 1, "filtered_by_task": 2}


def test_a_file_with_no_header_counts_its_lines_from_the_first_row(convert):
    with pytest.raises(InputError, match="line 1, column mem: 'x' is not a number"):
        convert(HEADLESS.replace("1600,2", "1600,x"), column_map=SECOND)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("workers: nodes, ", "", "say which column holds workers"),
        ("[cpu, gpus]", "[cpu, gpu]", "pods.totals: unknown key 'gpu'. Did you mean gpus?"),
        ("{state:", "{status:", "pods.header: unknown key 'status'"),
        ("[job, task], w", "[], w", "expected a column, or a list of columns"),
        ("gpu, mem]", "gpu, mem, more]", "its rows have 8 cells, and the column map's header 9"),
    ],
    ids=range(5),
)
def test_a_bad_map_of_version_2_is_explained(convert, old, new, message):
    with pytest.raises(TailraceError, match=message):
        convert(HEADLESS, column_map=SECOND.replace(old, new))


@pytest.mark.parametrize(
    ("text", "section"),
    [
        (HELIOS, "{columns: {name: job_id, cpu: cpu_num, gpus: gpu_num, workers: node_num}}"),
        (HELIOS, "{columns: {name: job_id, cpu: cpu_num, gpus: gpu_num, workers: node_num}, totals: [cpu]}"),
        (SACCT, "{columns: {name: JobID, cpu: NCPUS, workers: NNodes}}"),
    ],
    ids=range(3),
)
def test_a_map_that_takes_a_jobs_totals_for_each_pods_is_refused(convert, text, section):
    with pytest.raises(InputError, match=r"is a job's total. The column map takes it to be for each pod"):
        convert(text, column_map=f"version: 1\npods: {section}\n")
