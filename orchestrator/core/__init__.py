"""The data and the decisions of the engine, as pure functions and records.

Nothing here reads a file, a clock, a socket or the environment, or imports user code: all such
input comes as an argument.
"""
