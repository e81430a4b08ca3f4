"""Sockets and process trees, for both a worker and the processes of user code under it."""
