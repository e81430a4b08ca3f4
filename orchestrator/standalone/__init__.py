"""The private cluster of `orchestrator up`: Postgres, Redis and our services as child processes."""
