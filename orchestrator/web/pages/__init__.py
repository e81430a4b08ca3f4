"""Pages for a browser. They only read; their buttons call the REST API."""
