"""Watching a DAG file as it loads: what it imports, what it reads, and whether it is repeatable."""
