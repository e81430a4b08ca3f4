"""Runs and all that belongs to them: task instances, attempts, XComs, logs and commands."""
