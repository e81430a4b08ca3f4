"""The operators that call a Python function, in this interpreter or in another."""
