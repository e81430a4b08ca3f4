"""The routes for load balancers and Prometheus: `/health` and `/metrics`."""
