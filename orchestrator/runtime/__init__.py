"""What runs in the same process as user code, on a worker.

`forkserver/` starts a process for each job, and `jobs.py` hands the job to `loading/`, `execution/`
or `triggerer/`. `tracing/` notes what a file does as it loads.
"""
