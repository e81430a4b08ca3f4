"""What the command line prints: tables, JSON, graphs, progress, and the logs of services."""
