"""Tailrace on Airflow. Importing this package alone does not import Airflow."""
