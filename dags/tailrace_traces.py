"""Turn a day of spans in `landing/traces/<date>/` into stores of trace graphs for TraceVAE.

**If it fails:** the log names the file, the place and the cause. If no trace was stored, it says why the
spans were set aside. Fix the files and clear the run; what was published before is still there.
"""

from tailrace.airflow.dags import feed_dag

dag = feed_dag("traces", __doc__)
