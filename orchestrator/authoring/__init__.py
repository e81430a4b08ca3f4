"""What DAG files are written with: our own `DAG`, `BaseOperator`, `Variable` and so on.

It imports nothing from the layers above it; see `orchestrator/registry.py`.
"""
