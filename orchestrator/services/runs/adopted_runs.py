"""What a run that Airflow made needs before it can go on here, after a clear or a mark."""

from datetime import datetime

import sqlalchemy as sa
from msgspec import DecodeError, Struct, json

from orchestrator.core.errors import BadInput
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import sources_of
from orchestrator.core.states import TaskState
from orchestrator.protocol import xcom_codec
from orchestrator.store.runs import instances, xcoms

_CHOICE_KEY = "skipmixin_key"


class _Choice(Struct):
    """The XCom in which Airflow keeps what a branch or a short circuit has decided."""

    followed: list[str] | None = None
    skipped: list[str] = []


def recover_results(db: sa.Connection, graph: Graph, run_pk: int, now: datetime) -> None:
    """Store how long each result is, and what each branch has skipped, as the XComs tell.

    Our own attempts report both. Without them, a mapped task would have no input, and a task
    would run though its branch did not choose it.
    """
    stored = instances.load(db, run_pk)
    succeeded = [i for i in stored if i.state is TaskState.SUCCESS and i.task_id in graph.tasks]
    sources = {source for length in graph.spec.expansions.values() for source in sources_of(length)}
    results = {task_id: dict(xcoms.results(db, run_pk, task_id)[0]) for task_id in sources}
    changed: dict[Instance, None] = {}
    for instance in succeeded:
        value = results.get(instance.task_id, {}).get(instance.map_index)
        if value is not None and instance.length is None:
            instance.length = _length(value) if instance.map_index == UNMAPPED else 1
            changed[instance] = None
        if graph.tasks[instance.task_id].skips and not instance.skips:
            instance.skips = _skipped_by(db, graph, instance)
            changed[instance] = None
    instances.save(db, run_pk, changed, now)


def _length(value: str) -> int | None:
    try:
        return len(xcom_codec.split(value))
    except BadInput:  # the task that is mapped over it will say that it has no input
        return None


def _skipped_by(db: sa.Connection, graph: Graph, instance: Instance) -> tuple[str, ...]:
    text = xcoms.of_instance(db, instance.id).get(_CHOICE_KEY, "{}")
    try:
        choice = json.decode(text, type=_Choice)
    except DecodeError:  # an XCom backend has it
        return ()
    if choice.followed is None:
        return tuple(choice.skipped)
    return tuple(sorted(set(graph.children[instance.task_id]) - set(choice.followed)))
