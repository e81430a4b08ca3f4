"""Celery's remote commands, as Flower sends them, where a worker of ours must answer otherwise."""

from collections.abc import Callable
from typing import Any

from celery.worker.control import control_command

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.placement import queue_name
from orchestrator.core.validation import check_name
from workers.worker import Worker

Reply = dict[str, str]

_FIXED_SLOTS = "A worker's slots are fixed. Restart it with another --slots, or start one more."
# Celery would fail on these, or say "ok" and do nothing.
_REFUSED = {
    **dict.fromkeys(("pool_grow", "pool_shrink", "autoscale"), _FIXED_SLOTS),
    "pool_restart": "Each task has a fresh process, so there is no pool to restart.",
    "time_limit": "Set execution_timeout on the task instead.",
    "rate_limit": "Put the tasks in a pool instead.",
}


def register(worker: Worker, team: str | None) -> None:
    """Replace Celery's own commands, in this process."""
    for name, why in _REFUSED.items():
        _command(name, lambda state, why=why, **_: {"error": why})

    def own_name(queue: str) -> str:
        return check_name("queue", queue.removeprefix(queue_name(team, "")))

    def add_consumer(state: Any, queue: str, **_: object) -> Reply:
        served = queue_name(team, name := own_name(queue))
        state.consumer.call_soon(state.consumer.add_task_queue, served)
        worker.add_queues([name])
        return {"ok": f"serving {served}, until it is restarted"}

    def cancel_consumer(state: Any, queue: str, **_: object) -> Reply:
        if (name := own_name(queue)) not in worker.identity.queues:
            raise BadInput(f"This worker does not serve the queue {queue!r}.")
        state.consumer.call_soon(state.consumer.cancel_task_queue, queue_name(team, name))
        worker.remove_queue(name)
        return {"ok": f"no longer serving {queue}, until it is restarted"}

    _command("add_consumer", add_consumer)
    _command("cancel_consumer", cancel_consumer)


def _command(name: str, answer: Callable[..., Reply]) -> None:
    def reply(state: Any, **arguments: Any) -> Reply:
        try:
            return answer(state, **arguments)
        except BadInput as error:
            return {"error": str(error)}

    control_command(name=name)(reply)
