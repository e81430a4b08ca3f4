"""A client of the REST API of Airflow 2 or 3, which hides how the two differ."""
