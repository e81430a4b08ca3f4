"""The built-in sensors and triggers, and how a waiting task frees its slot."""
