"""What the machine's environment says: our own settings, Airflow's and pip's."""
