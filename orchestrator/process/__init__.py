"""Process plumbing that both the supervising and the supervised side need."""
