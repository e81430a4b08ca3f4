"""The course of one run: its states, trigger rules, retries, mapping and state machine."""
