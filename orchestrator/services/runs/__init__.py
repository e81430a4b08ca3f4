"""Starting runs, reading them, and changing their course."""
