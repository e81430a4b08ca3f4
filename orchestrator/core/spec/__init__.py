"""A loaded DAG as plain data, which is all that the cluster knows of user code."""
