"""The coordinator, which decides what runs and when. It never loads user code.

`service.py` is its loop, and `engine.py` one step of that. The decisions themselves are in `core`.
"""
