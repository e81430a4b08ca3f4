"""The gateway: the one route through which workers reach the cluster."""
