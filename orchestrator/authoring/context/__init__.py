"""What a running task sees: its context, with `ti` and `dag_run`, and the XComs that it pulls."""
