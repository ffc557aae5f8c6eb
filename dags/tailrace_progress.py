"""Watch makeflow logs, or one partition of a Tailrace pipeline, until the work has ended.

Name them in the trigger form. The run's **Progress** tab shows counts, rates and time left.

**If it fails:** the task's log names the failed jobs. Rerun the work, then clear the task. Makeflow appends
to its log, so fill in *Started after* if the log still ends with an earlier run.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.sensors import ProgressFormSensor, progress_form

with DAG(
    "tailrace_progress", schedule=None, params=progress_form(), doc_md=__doc__, **dag_defaults("progress")
):
    ProgressFormSensor(task_id="watch", poke_interval=3)
