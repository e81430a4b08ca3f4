"""Comparing DAGs with a live Airflow, adopting them from it, and returning them to it."""
