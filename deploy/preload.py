"""Imported by a Celery worker before it forks: what every task needs, and the object store's client."""

import s3fs  # noqa: F401
import upath.implementations.cloud  # noqa: F401

import tailrace.airflow.preload  # noqa: F401
