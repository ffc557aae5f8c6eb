"""An Airflow on this machine, for `tailrace up` and `tailrace demo`."""
