"""What user code reads from outside its file: Variables, connections and Airflow's `conf`."""
