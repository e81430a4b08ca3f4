"""What a worker may ask of the cluster: the answers to the requests in `protocol/cluster/`."""
