"""Every hour, ask for a run of each partition whose files came late or have changed, and tidy up.

**If it fails:** a feed has had no data for longer than `max_days_without_data` allows. The log names it.
Look at whatever fills its landing folder.
"""

from airflow.sdk import DAG

from tailrace.airflow.defaults import dag_defaults
from tailrace.airflow.upkeep import check_for_absent_data, find_late_days, tidy_up, upkeep_schedule

with DAG("tailrace_upkeep", schedule=upkeep_schedule(), doc_md=__doc__, **dag_defaults()):
    find_late_days()
    check_for_absent_data()
    tidy_up()
