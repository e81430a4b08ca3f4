"""The REST API, `/api/v1`. Its routes are in `routes/`, and `router` lists their modules."""
