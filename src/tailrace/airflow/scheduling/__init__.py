"""Names of DAGs and runs, and Airflow's REST API. Commands use these, so none of them imports Airflow."""
