"""Decides what runs, and when. Never loads user code."""
