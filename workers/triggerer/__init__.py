"""Running the triggers that deferred tasks wait for, as Airflow's triggerer does."""
