"""The course of one run: its task instances, trigger rules, retries and state machine."""
