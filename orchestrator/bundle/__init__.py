"""A bundle as one zip file: what goes in, and what is safe to take out."""
