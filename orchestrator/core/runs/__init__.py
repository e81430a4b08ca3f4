"""The course of one run: its states, trigger rules, retries and state machine."""
