"""Operators that the newest provider packages have removed, built on their successors."""
