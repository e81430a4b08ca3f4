"""Loading DAG files, each in a process of its own, to get their specs and errors."""
