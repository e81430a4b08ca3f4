"""Finding and loading DAG files, and reporting their DAGs, errors and warnings."""
