"""What stands between user code and the cluster: it answers requests, masks secrets and reports.

Workers use it for each process that they supervise, and `dag.test()` for each task that it runs.
It is not in `workers`, as users' projects may have a module of that name, which their tests import.
"""
