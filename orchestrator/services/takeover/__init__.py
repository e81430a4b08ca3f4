"""Moving a DAG from a live Airflow to this cluster with its history, and back."""
