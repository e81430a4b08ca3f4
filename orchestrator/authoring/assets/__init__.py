"""Assets: declaring them, and the events that tasks send and receive about them."""
