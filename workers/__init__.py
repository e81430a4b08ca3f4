"""What runs on a worker machine, apart from user code."""
