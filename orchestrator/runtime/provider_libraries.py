"""The parts of providers that a file's tasks import only when they run."""

from collections.abc import Iterable
from contextlib import suppress

from orchestrator.authoring import installed
from orchestrator.authoring.connections import Connection
from orchestrator.authoring.dag import DAG


def import_hooks(dags: Iterable[DAG]) -> None:
    """The SQL operators find their hook, and its driver, by the type of their connection."""
    arguments = (
        getattr(task, "partial_kwargs", None) or vars(task) for dag in dags for task in dag.tasks
    )
    ids = {
        value
        for named in arguments
        for name, value in named.items()
        if name.endswith("conn_id") and isinstance(value, str)
    }
    for conn_id in sorted(ids):
        with suppress(Exception):  # the task will meet the same fault, and say so
            connection = Connection.find(conn_id)
            if connection and (hook := installed.HOOKS.get(connection.conn_type or "")):
                __import__(hook.hook_class_name.rpartition(".")[0], globals())
