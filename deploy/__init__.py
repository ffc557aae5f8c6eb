"""What the Compose stack runs besides Airflow and Tailrace."""
