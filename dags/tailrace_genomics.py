"""Turn the reads in `landing/genomics/<date>/` into a sorted, marked and indexed BAM for each sample.

**If it fails:** FASTQ needs `bwa` on the workers, and a reference in the settings. Otherwise the log names
the damaged file. Clear the failed tasks to go on: finished shards are kept.
"""

from tailrace.airflow.dags import feed_dag

dag = feed_dag("genomics", __doc__)
