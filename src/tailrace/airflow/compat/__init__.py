"""All that leans on Airflow's internals. Each module says why, and `tests/airflow/test_compat.py` pins it."""
