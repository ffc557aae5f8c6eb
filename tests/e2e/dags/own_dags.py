"""Tailrace's operator, task group and Asset in DAGs of a user's own."""

from airflow.sdk import DAG, Param, task

from tailrace.airflow.assets import dataset_asset
from tailrace.airflow.groups import pipeline_tasks
from tailrace.airflow.operators import PodsOperator

PATH = "{{ macros.tailrace.path('pods', params.name) }}"


@task
def use(result, path):
    assert path == result["path"]
    return result["rows_out"]


with DAG("own_operator", params={"name": Param("", type="string")}):
    use(PodsOperator(task_id="pods", partition="{{ params.name }}", options={"target": "kwok"}).output, PATH)

with DAG("own_group", params={"name": Param("", type="string")}):
    group = pipeline_tasks("pods", group_id="convert", partition="{{ params.name }}")
    use(group.get_child_by_label("publish").output, PATH)


@task
def note(triggering_asset_events):
    return [event.extra["partition"] for event in triggering_asset_events[dataset_asset("traces")]]


with DAG("own_consumer", schedule=[dataset_asset("traces")]):
    note()
