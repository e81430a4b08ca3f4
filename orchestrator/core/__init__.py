"""Pure data and decisions: no clock, file, socket or user code."""
