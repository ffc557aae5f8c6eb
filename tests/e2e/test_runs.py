"""Which data a DAG run takes, and how it waits, fails and recovers."""

import shutil

import pytest

import tailrace
from tailrace.airflow.scheduling.client import Refused
from tests.e2e.stack import SAMPLES, YESTERDAY, DagRun, wait_until

pytestmark = pytest.mark.slow


def status_of(airflow, pipeline, partition):
    return next(s for s in tailrace.status(pipeline, home=airflow.home) if s["partition"] == partition)


def scheduled_run(airflow, dag_id):
    runs = wait_until(
        lambda: list(
            airflow.api.runs(dag_id, logical_date_gte=f"{YESTERDAY}T00:00:00Z", run_type="scheduled")
        )
    )
    return DagRun(airflow, dag_id, runs[0]["dag_run_id"])


def test_the_schedule_publishes_the_day_that_has_ended(airflow):
    run = scheduled_run(airflow, "tailrace_pods").wait()

    assert run.xcom("pods.publish")["partition"] == YESTERDAY
    assert tailrace.verify(airflow.published("pods", YESTERDAY))


def test_a_day_with_no_data_is_skipped_not_failed(airflow):
    run = scheduled_run(airflow, "tailrace_genomics").wait()

    assert set(run.states().values()) == {"skipped"}
    assert not airflow.published("genomics", YESTERDAY).exists()


def test_a_manual_run_takes_its_logical_date_or_else_the_latest_folder(airflow):
    scheduled_run(airflow, "tailrace_pods").wait()
    airflow.land("pods", "2025-03-10")

    dated = airflow.trigger("tailrace_pods", logical_date="2025-03-10T05:00:00Z")
    undated = airflow.trigger("tailrace_pods")

    assert dated.wait().xcom("pods.publish")["partition"] == "2025-03-10"
    assert undated.wait().xcom("pods.publish")["partition"] == YESTERDAY
    assert "the latest day that has a folder" in undated.logs()


def test_the_forms_values_reach_the_pipeline_as_text(airflow):
    source = shutil.copytree(SAMPLES / "pods" / "day-1", airflow.allowed / "{{ 7 * 7 }}")
    conf = {"input": str(source), "target": "kubernetes", "image": "{{ds}}", "namespace": ""}

    result = airflow.trigger("tailrace_pods", conf).wait().xcom("pods.publish")

    assert result["partition"].startswith("input-7-7-")
    manifest = airflow.manifest("pods", result["partition"])
    assert manifest["options_set_by_hand"] == {"target": "kubernetes", "image": "{{ds}}"}
    assert (
        "{{ds}}"
        in (airflow.published("pods", result["partition"]) / "training" / "training.yaml").read_text()
    )


def test_a_bad_request_fails_at_once_and_says_why(airflow, tmp_path):
    (tmp_path / "secret.csv").write_text("a,b\n")
    (airflow.allowed / "linked").mkdir()
    (airflow.allowed / "linked" / "pods.csv").symlink_to(tmp_path / "secret.csv")
    requests = [
        ({"input": str(tmp_path)}, "tailrace up --allow"),
        ({"input": str(airflow.allowed / "linked")}, "tailrace up --allow"),
        ({"partition": "../../x"}, "cannot name a partition"),
        ({"partiton": "x"}, "Did you mean partition?"),
    ]

    runs = [(airflow.trigger("tailrace_pods", conf), message) for conf, message in requests]

    for run, message in runs:
        assert message in run.wait("failed").logs()
        assert run.tasks()["pods.prepare"]["try_number"] == 1
    with pytest.raises(Refused, match="400"):
        airflow.trigger("tailrace_pods", {"shards": "four"})


def test_bad_input_is_not_retried_and_the_old_dataset_stays(airflow):
    folder = airflow.land("pods", "spoilt")
    before = tailrace.run("pods", "spoilt", home=airflow.home).path
    lines = (folder / "training.csv").read_text().splitlines()
    (folder / "training.csv").write_text("\n".join([*lines[:3], lines[3].replace(",", ",lots", 1)]) + "\n")

    run = airflow.trigger("tailrace_pods", {"partition": "spoilt"}).wait("failed")

    assert run.tasks()["pods.check[0]"]["try_number"] == 1
    assert airflow.published("pods", "spoilt").resolve() == before
    wait_until(lambda: status_of(airflow, "pods", "spoilt")["state"] == "failed")
    assert "training.csv, line 4, column cpu_milli" in status_of(airflow, "pods", "spoilt")["detail"]


def test_a_run_waits_for_uploads_and_a_passing_fault_is_retried(airflow):
    folder = airflow.land("pods", "arriving")
    (folder / "training.csv").rename(folder / "training.csv.part")
    obstacle = airflow.home / "published" / "pods" / ".versions" / "arriving"
    obstacle.parent.mkdir(parents=True, exist_ok=True)
    obstacle.touch()
    run = airflow.trigger("tailrace_pods", {"partition": "arriving"})

    wait_until(lambda: run.states()["pods.prepare"] == "deferred")
    assert "training.csv.part is still being written" in status_of(airflow, "pods", "arriving")["detail"]
    (folder / "training.csv.part").rename(folder / "training.csv")
    wait_until(lambda: "will be tried again" in status_of(airflow, "pods", "arriving")["detail"])
    obstacle.unlink()

    tasks = run.wait().tasks()
    assert tasks["pods.publish"]["try_number"] > 1 and tasks["pods.write[0]"]["try_number"] == 1
    assert "training.csv" in [entry["name"] for entry in airflow.manifest("pods", "arriving")["inputs"]]


@pytest.mark.parametrize("dag_id", ["own_operator", "own_group"])
def test_the_operator_and_the_group_work_in_a_users_dag(airflow, dag_id):
    airflow.land("pods", dag_id)

    run = airflow.trigger(dag_id, {"name": dag_id}).wait()

    assert run.xcom("use") == airflow.manifest("pods", dag_id)["rows_out"] > 0
    task = {"own_operator": "pods", "own_group": "convert.publish"}[dag_id]
    links = airflow.api.call("GET", f"{run.path}/taskInstances/{task}/links")["extra_links"]
    version = airflow.manifest("pods", dag_id)["version"]
    assert links["Report"] == f"/tailrace/datasets/pods/{dag_id}/files/report.html?version={version}"


def test_drift_past_the_limit_holds_the_day(airflow):
    for day, sample in (("2025-05-01", "day-2"), ("2025-05-03", "day-3")):
        airflow.land("words", day, SAMPLES / "words" / sample)
    tailrace.run("words", "2025-05-01", home=airflow.home)

    run = airflow.trigger("tailrace_words", {"partition": "2025-05-03", "max_drift": 0.001}).wait("failed")

    assert run.states()["words.publish"] == "failed" and "above the maximum of 0.001" in run.logs()
    assert status_of(airflow, "words", "2025-05-03")["state"] == "held"
