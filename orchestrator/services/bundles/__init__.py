"""Submitting bundles of DAG files, having them loaded, and making a version the current one."""
