"""Stand-ins for Airflow's helpers and tables, which only DAG files and providers use."""
