"""What someone on call asks of all DAGs at once: what broke, what is stuck, and why."""
