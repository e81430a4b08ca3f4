"""The command line: one module per command group. It wires the parts together."""
