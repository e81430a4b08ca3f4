"""Running user code for the cluster: attempts, callbacks and other background jobs."""
