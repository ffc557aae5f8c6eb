"""Count the words of the documents in `landing/words/<date>/`, and compare them with the day before.

**If it fails:** the log names the file that could not be read, or says why the result is held. Files that
were counted already are not counted again.
"""

from tailrace.airflow.dags import feed_dag

dag = feed_dag("words", __doc__)
