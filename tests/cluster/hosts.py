"""Airflow's `hostname_callable` in the tests, where each worker's name is a loopback address of its own."""

import os


def address():
    return os.environ.get("LOOPBACK_ADDRESS", "127.0.0.1")
