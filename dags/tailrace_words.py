"""Count the words of the documents in `landing/words/<date>/`, and compare them with the day before.

**If it fails:** a red drift check leaves the dataset published; its page shows which words moved. Any other
task names the file that could not be read. Files that were counted already are not counted again.
"""

from tailrace.airflow.dags import feed_dag

dag = feed_dag("words", __doc__)
