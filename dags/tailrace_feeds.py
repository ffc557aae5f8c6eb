"""Gives Airflow a DAG for each feed in the settings, and for each pipeline of your own."""

from tailrace.airflow.dags import added_dags

dags, _ = added_dags()
globals().update({dag.dag_id: dag for dag in dags})
