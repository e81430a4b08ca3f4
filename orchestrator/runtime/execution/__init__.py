"""Running one attempt of a task, and the callbacks of tasks and DAGs."""
