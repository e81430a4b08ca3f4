"""Running without servers, for `run`, `check` and `tasks test`: the whole engine in one process."""
