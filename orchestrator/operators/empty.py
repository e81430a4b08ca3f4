"""EmptyOperator: a place where edges meet."""

from typing import Any

from orchestrator.authoring.tasks.base_operator import BaseOperator


class EmptyOperator(BaseOperator):
    """Does nothing. It succeeds without a worker, unless it has callbacks or outlets."""

    inherits_from_empty_operator = True

    def execute(self, context: Any) -> None:
        pass
