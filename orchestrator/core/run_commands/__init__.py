"""Clear, mark and cancel: the commands, and what each does to the task instances of a run."""
