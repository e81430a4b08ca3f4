"""What type checkers are told of the names that are looked up, or put together, at run time."""
