"""Runs Airflow DAG files unchanged."""
