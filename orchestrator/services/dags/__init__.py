"""Reading, pausing and deleting DAGs."""
