"""What runs beside user code: loading a file, running an attempt."""
