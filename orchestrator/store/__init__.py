"""Every SQL statement. Each function takes a connection, so callers own transactions."""
