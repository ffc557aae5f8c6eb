"""Send the summary of a backfill that has ended, or a test, to the notifiers in the settings.

Tailrace starts it by itself. **If it fails:** the task's log says why.
"""

from airflow.sdk import DAG

from tailrace.airflow.alerts import send_alert
from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.scheduling.names import ALERTS_DAG

with DAG(ALERTS_DAG, schedule=None, doc_md=__doc__, **dag_defaults()):
    send_alert()
