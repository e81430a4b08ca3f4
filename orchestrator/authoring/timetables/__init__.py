"""Timetables: the built-in ones, which users may extend, and what a `schedule` argument means."""
