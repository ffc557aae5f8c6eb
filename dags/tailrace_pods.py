"""Turn the pod and node lists in `landing/pods/<date>/` into Kubernetes manifests.

**If it fails:** the log lists every bad row, with its line and column. Mend them and clear the run.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults, daily
from tailrace.airflow.forms import form_params
from tailrace.airflow.groups import pipeline_tasks

with DAG(
    "tailrace_pods", schedule=daily(), params=form_params("pods"), doc_md=__doc__, **dag_defaults("pods")
):
    pipeline_tasks("pods", use_form=True)
