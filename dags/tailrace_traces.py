"""Turn a day of spans in `landing/traces/<date>/` into stores of trace graphs for TraceVAE.

**If it fails:** the log names the file, the place and the cause. If no trace was stored, it says why the
spans were set aside. Mend the files and clear the run; what was published before is still there.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults, daily
from tailrace.airflow.forms import form_params
from tailrace.airflow.groups import pipeline_tasks

with DAG(
    "tailrace_traces",
    schedule=daily(),
    params=form_params("traces"),
    doc_md=__doc__,
    **dag_defaults("traces"),
):
    pipeline_tasks("traces", use_form=True)
