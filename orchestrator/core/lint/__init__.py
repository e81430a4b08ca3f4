"""Warns of what is likely to go wrong in a DAG that loads, before anything runs.

`checks.py` has the warnings. The other modules analyse the graph and the file's source for it.
"""
