"""Serves `airflow.*` imports from our own classes."""
