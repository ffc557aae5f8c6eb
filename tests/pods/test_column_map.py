import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.core.errors import InputError, TailraceError
from tailrace.pods.readers.units import parse_quantity
from tests.pods.lists import PODS, A, annotations, files, name, resources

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
