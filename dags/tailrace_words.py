"""Count the words of the documents in `landing/words/<date>/`, and compare them with the day before.

**If it fails:** a red drift check leaves the dataset published; its page shows which words moved. Any other
task names the file that could not be read. Files that were counted already are not counted again.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults, daily
from tailrace.airflow.forms import form_params
from tailrace.airflow.groups import pipeline_tasks

with DAG(
    "tailrace_words", schedule=daily(), params=form_params("words"), doc_md=__doc__, **dag_defaults("words")
):
    pipeline_tasks("words", use_form=True)
