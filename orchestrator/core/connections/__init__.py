"""Connections and Variables as text: Airflow's formats, and which of their parts are secret."""
