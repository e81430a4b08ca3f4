"""Working out what a submission would change, for `submit --dry-run`."""
