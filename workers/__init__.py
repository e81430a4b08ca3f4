"""The worker: it takes messages from Celery, and runs tasks, triggers and background jobs.

It reaches the cluster only through `ClusterApi`, and runs user code only in other processes.
"""
