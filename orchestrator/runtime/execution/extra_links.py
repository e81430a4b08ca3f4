"""Working out a task's extra links: its operator's own, and those that plugins give it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.exceptions import AirflowTaskTerminated, AirflowTaskTimeout
from orchestrator.authoring.extensions import plugins
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.protocol import links
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

_SECONDS = 10.0
_LEFT_OUT = "The link %r is left out: it must be an http or https URL of at most %d characters."


def may_have_any(task: BaseOperator) -> bool:
    """Whether the task or a plugin declares links. It runs no code of theirs."""
    return bool(
        vars(task).get("operator_extra_links", task.operator_class.operator_extra_links)
        or any(p.operator_extra_links or p.global_operator_extra_links for p in plugins.in_use())
    )


def addresses(ti: TaskInstance, *, is_final: bool) -> dict[str, str]:
    """The links by name. Until it `is_final`, one that fails may only lack what is yet to come."""
    found: dict[str, str] = {}
    for name in _guarded(lambda: ti.task.extra_links, "operator_extra_links", is_final) or ():
        url = _guarded(partial(ti.task.get_extra_links, ti, name), f"The link {name!r}", is_final)
        if url and links.is_safe(str(url)):
            found[str(name)] = str(url)
        elif url and is_final:
            task_log.warning(_LEFT_OUT, name, links.LONGEST_URL)
    return found


def _guarded(function: Callable[[], Any], what: str, is_final: bool) -> Any:
    too_slow = f"It was still running after {_SECONDS:g} s."
    try:
        with alarm(_SECONDS, partial(AirflowTaskTimeout, too_slow)):
            return function()
    except (KeyboardInterrupt, AirflowTaskTerminated):
        raise
    except BaseException as error:
        if is_final:
            error.__suppress_context__ = True  # the task's own error is in the log already
            task_log.warning("%s failed, which changes nothing.\n%s", what, user_traceback(error))
        return None
