"""The commands for writing and running DAGs, with one module for each group of them."""
