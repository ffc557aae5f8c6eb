"""Tailrace: ETL pipelines that run in one process or on Apache Airflow."""

__version__ = "1.0.0"
