"""The `orchestrator` command, which wires the parts together. `main.py` lists its commands."""
