"""Jinja templates in operators' fields: rendering them, and the macros that they can use."""
