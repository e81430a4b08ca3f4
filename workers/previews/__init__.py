"""Loading code that nobody has reviewed beside the code in use, to find what it would change."""
