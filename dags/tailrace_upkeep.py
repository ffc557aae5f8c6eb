"""Every hour, trigger a run for each recent day that is missing or stale.

**If it fails:** a pipeline has had no data for longer than `max_days_without_data` allows. The log names it.
Look at whatever fills its landing folder.
"""

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.upkeep import check_for_absent_data, find_late_days, hourly

with DAG("tailrace_upkeep", schedule=hourly(), doc_md=__doc__, **dag_defaults()):
    trigger = TriggerDagRunOperator.partial(
        task_id="run_late_day", logical_date=None, skip_when_already_exists=True
    )
    trigger.expand_kwargs(find_late_days())
    check_for_absent_data()
