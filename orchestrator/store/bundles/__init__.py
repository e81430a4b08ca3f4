"""Submitted code: bundles, their versions, and the DAGs that they define."""
