"""Watch makeflow, Snakemake or Nextflow workflows, or one partition of a feed, until the work has ended.

Name them in the trigger form. The run's **Progress** tab shows counts, rates and time left.

**If it fails:** the task's log names the failed jobs. Rerun the work, then clear the task. Fill in *Started
after* if the new run has not begun yet, or the earlier run's end will be taken for it.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.sensors import ProgressFormSensor, progress_form

with DAG(
    "tailrace_progress", schedule=None, params=progress_form(), doc_md=__doc__, **dag_defaults("progress")
):
    ProgressFormSensor(task_id="watch", poke_interval=3)
