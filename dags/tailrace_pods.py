"""Turn the pod and node lists in `landing/pods/<date>/` into Kubernetes manifests.

**If it fails:** the log lists every bad row, with its line and column. Fix them and clear the run.
"""

from tailrace.airflow.dags import feed_dag

dag = feed_dag("pods", __doc__)
