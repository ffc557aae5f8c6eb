"""Turn the reads in `landing/genomics/<date>/` into a sorted, marked and indexed BAM for each sample.

**If it fails:** FASTQ needs `bwa` on the workers, and a reference in the settings. Otherwise the log names
the damaged file. Clear the failed tasks to go on: finished shards are kept.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults, daily
from tailrace.airflow.forms import form_params
from tailrace.airflow.groups import pipeline_tasks

with DAG(
    "tailrace_genomics",
    schedule=daily(),
    params=form_params("genomics"),
    doc_md=__doc__,
    **dag_defaults("genomics"),
):
    pipeline_tasks("genomics", use_form=True)
