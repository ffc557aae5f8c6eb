"""Fails to import while a pipeline or feed gets no DAG, so that Airflow lists the cause among its
import errors.

It is a file of its own, because Airflow drops every DAG of a file that raises.
"""

from tailrace.airflow.dags import raise_problems

raise_problems()
