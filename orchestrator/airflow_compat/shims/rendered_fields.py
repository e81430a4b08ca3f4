"""Airflow 2's way for a running task to show its fields anew, as Cosmos does with compiled SQL.

The task makes a row for itself, deletes the one that is stored, and adds the new one.
"""

from typing import Any, Self

from orchestrator.authoring import current
from orchestrator.authoring.exceptions import NO_TABLES, NotATable, Unsupported


class RenderedTaskInstanceFields(metaclass=NotATable):
    """The rendered fields of the running task. No other row can be made, and none can be read."""

    dag_id = task_id = run_id = map_index = object()  # columns, to compare in `filter`

    def __init__(self, ti: Any, render_templates: bool = True, rendered_fields: Any = None) -> None:
        if ti is not current.task_instance() or rendered_fields:
            raise Unsupported(f"RenderedTaskInstanceFields() is not supported here. {NO_TABLES}")
        self._task = ti.task
        ti._replaces_rendered_fields = True

    def write(self, session: Any = None) -> None:
        self._task.overwrite_rtif_after_execution = True


class StoredRow:
    """The query for the row that the running task is about to replace."""

    @staticmethod
    def is_meant_by(entities: tuple[Any, ...]) -> bool:
        is_replacing = getattr(current.task_instance(), "_replaces_rendered_fields", False)
        return is_replacing and entities == (RenderedTaskInstanceFields,)

    def filter(self, *conditions: object) -> Self:
        return self

    def delete(self, **options: object) -> None:
        """Do nothing, as writing the new row replaces it."""
