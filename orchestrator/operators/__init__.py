"""The built-in operators, sensors and hooks, and the decorators that make tasks of functions."""
