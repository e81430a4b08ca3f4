"""The tables from Airflow's import paths to our classes, and the code that reads them."""
