"""One task in one run: its tries, its logs, and why it is in its state."""
