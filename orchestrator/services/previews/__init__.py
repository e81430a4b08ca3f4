"""Previews: what a submission would change, found out without changing anything."""
