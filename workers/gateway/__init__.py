"""A worker's way to the cluster: the gateway of a server."""
