"""Starting runs, changing their course, and reading them and their tasks."""
