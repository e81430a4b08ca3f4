"""Airflow's REST API, versions 1 and 2, as translations onto our services."""
