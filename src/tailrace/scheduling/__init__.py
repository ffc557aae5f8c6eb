"""Have an Airflow run things, through its REST API. Nothing here imports Airflow."""
