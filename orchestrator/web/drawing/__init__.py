"""A DAG as a picture: which boxes show, where they go, and the formats to save it in."""
