"""Finding out who sent a request: by a bearer token, or by a browser's session cookie."""
