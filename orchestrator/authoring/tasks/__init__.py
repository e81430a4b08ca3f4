"""`BaseOperator` and its arguments, tasks' results as arguments, and mapping over them."""
