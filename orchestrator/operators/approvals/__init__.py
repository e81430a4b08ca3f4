"""Tasks that wait for a person, which Airflow calls human-in-the-loop, or HITL."""
