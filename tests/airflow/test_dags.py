import json
import os
import subprocess
import sys

import pytest

from tailrace.sdk.registry import BUILT_IN, built_in
from tests.conftest import ROOT

DESCRIBE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from tailrace.airflow.steps import in_batches
from tailrace.runner.advance import Shards

bag, dags = DagBag(sys.argv[1]), {}
assert not bag.import_errors, bag.import_errors
for dag in bag.dags.values():
    tasks = {t.task_id: {"retries": t.retries, "queue": t.queue, "pool": t.pool} for t in dag.tasks}
    params = {name: dag.params.get_param(name).description for name in dag.params}
    zone = str(getattr(dag.timetable, "timezone", ""))
    dags[dag.dag_id] = dict(tags=list(dag.tags), doc=dag.doc_md, tasks=tasks, params=params, zone=zone)
    dags[dag.dag_id]["catchup"] = dag.catchup
batches = in_batches(Shards("count", list(range(7))))
print(json.dumps({"dags": dags, "modules": list(sys.modules), "batches": batches}))
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "tailrace.yaml").write_text(
        "timezone: Asia/Tokyo\nretries: 5\nqueues: {genomics: gpu}\npools: {words: big}"
    )
    environment = os.environ | {
        "AIRFLOW_HOME": str(home / "airflow"),
        "AIRFLOW__CORE__MAX_MAP_LENGTH": "3",
        "AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT": "True",
    }
    output = subprocess.check_output(
        [sys.executable, "-c", DESCRIBE, ROOT / "dags"], env=environment, text=True
    )
    return json.loads(output.splitlines()[-1])


def test_every_dag_follows_the_conventions(parsed):
    feeds_and_chores = {f"tailrace_{name}" for name in [*BUILT_IN, "progress", "upkeep"]}
    assert set(parsed["dags"]) == {"tailrace.alerts", *feeds_and_chores}
    for dag in parsed["dags"].values():
        assert "tailrace" in dag["tags"] and "If it fails" in dag["doc"]
        assert all(dag["params"].values())


def test_no_dag_catches_up_even_if_that_is_airflows_default(parsed):
    assert {dag["catchup"] for dag in parsed["dags"].values()} == {False}


@pytest.mark.parametrize("pipeline", BUILT_IN)
def test_each_pipeline_has_a_daily_dag_with_its_options_in_the_form(parsed, pipeline):
    dag = parsed["dags"][f"tailrace_{pipeline}"]
    options = {info.name for info in built_in(pipeline).options.describe() if info.in_form}

    assert set(dag["params"]) == {"partition", "input", "force", "reset_options", *options}
    assert dag["zone"] == "Asia/Tokyo"
    assert {task["retries"] for task in dag["tasks"].values()} == {5}


def test_queues_and_pools_come_from_the_settings(parsed):
    genomics, words = (parsed["dags"][f"tailrace_{name}"]["tasks"] for name in ("genomics", "words"))

    assert {task["queue"] for task in genomics.values()} == {"gpu"}
    assert (words["words.count"]["pool"], words["words.prepare"]["pool"]) == ("big", "default_pool")


def test_parsing_imports_nothing_heavy(parsed):
    assert not {"pandas", "numba", "tensorflow", "pyarrow", "altair"} & set(parsed["modules"])


def test_shards_past_the_mapping_limit_share_tasks(parsed):
    assert parsed["batches"] == [[0, 3, 6], [1, 4], [2, 5]]
