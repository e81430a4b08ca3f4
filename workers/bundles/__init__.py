"""Bundles on a worker: fetching their files, installing their requirements, loading their DAGs."""
