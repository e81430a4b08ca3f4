"""Waiting between two pokes, and freeing the worker's slot if user code could not tell."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowRescheduleException, AirflowTaskTimeout
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.jobs import Attempt, Mode

_PACKAGE = f"{Path(__file__).parents[2]}/"
_USUAL_TASKS_AT_ONCE = 16
# Code in these is on the stack during the wait, or has set up what comes after it.
_METHODS_AROUND_THE_WAIT = ("execute", "poke", "pre_execute", "_pre_execute_hook")
_OTHER_OVERRIDABLE_METHODS = (
    *("post_execute", "_post_execute_hook", "on_kill"),
    *("prepare_template", "render_template", "render_template_fields"),
)


class Suspendable(BaseOperator):
    """A built-in operator that can end its process during a wait, and go on in another.

    The next process runs the DAG file again, so the arguments that it finds there may differ.
    It gets those of the first process back, and renders no template a second time.
    """

    # What `_frees_slot` reads is set in the class too, as a mapped task is not built yet.
    deferrable = False
    # The attributes that it carries over, besides the template fields. They are stored by name
    # while a task waits, so renaming one would break the waits that span an upgrade.
    _carried_attributes: Sequence[str] = ()

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        attempt = _own_attempt(self)
        carried = attempt.carried if attempt else None
        if carried and carried.startswith("{"):
            vars(self).update(xcom_codec.decode(carried))
            return
        super().render_template_fields(context, jinja_env)
        if carried:
            self._restore_from_0_1(carried)

    def _restore_from_0_1(self, carried: str) -> None:
        """Resume a wait that began under version 0.1, which carried one value at most."""

    def _frees_slot(self) -> bool:
        """Whether it gives its slot back. `deferrable` asks for that, as it does in Airflow."""
        if has_users_code(self, _METHODS_AROUND_THE_WAIT):
            return False
        return bool(self.deferrable) or not (
            not type(self).__module__.startswith("orchestrator.operators.")
            or has_users_code(self, _OTHER_OVERRIDABLE_METHODS)
            or self.on_execute_callback
            or self._calls_user_code()
            or self._renders_with_users_code()
            or self._counts_towards_a_limit()
            or current.file_may_change()
        )

    def _calls_user_code(self) -> bool:
        return False

    def _renders_with_users_code(self) -> bool:
        dag = self._dag
        names = [*(dag.user_defined_macros or ()), *(dag.user_defined_filters or ())] if dag else []
        values = [getattr(self, name, None) for name in self.template_fields]
        return any(callable(value) or any(n in repr(value) for n in names) for value in values)

    def _counts_towards_a_limit(self) -> bool:
        """Whether a pool or a limit applies, so that the wait may be meant to hold tasks back."""
        return (
            self.pool != DEFAULT_POOL
            or self.max_active_tis_per_dag is not None
            or self.max_active_tis_per_dagrun is not None
            or bool(self._dag and int(self._dag.max_active_tasks) < _USUAL_TASKS_AT_ONCE)
        )

    def _state_to_carry(self) -> str | None:
        """The attributes for the next process, as text.

        None if the task must keep its slot, or would not get the same values back.
        """
        if not self._frees_slot():
            return None
        values = {
            name: getattr(self, name) for name in (*self.template_fields, *self._carried_attributes)
        }
        values |= {name: os.fspath(v) for name, v in values.items() if isinstance(v, os.PathLike)}
        with suppress(BadInput):
            if xcom_codec.decode(text := xcom_codec.encode(values)) == values:
                return text
        return None


def is_deferrable(given: bool | None) -> bool:
    return bool(conf.getboolean("operators", "default_deferrable")) if given is None else given


def has_users_code(task: BaseOperator, methods: Sequence[str]) -> bool:
    """Whether a subclass, a policy or a patch has put anything in place of one of these."""
    found = filter(None, (getattr(task, name, None) for name in methods))
    codes = (getattr(method, "__code__", None) for method in found)
    return not all(code and code.co_filename.startswith(_PACKAGE) for code in codes)


def _own_attempt(task: BaseOperator) -> Attempt | None:
    """The running attempt, if this operator is its task.

    It is None for an operator that another task, or a callback, calls: that code would start over.
    """
    ti = current.task_instance()
    return current.attempt() if ti and ti.task is task and ti.end_date is None else None


class Wait:
    """One try's wait, which may span many processes."""

    def __init__(self, task: BaseOperator) -> None:
        self._task = task
        self._began = time.monotonic()
        self._earlier = 0.0
        self.pokes = 0
        attempt = _own_attempt(task)
        self._can_free_slot = attempt is not None and attempt.mode is Mode.RUN
        if attempt:
            self.pokes = attempt.reschedules
            if attempt.reschedules and attempt.task.started_at:
                self._earlier = (attempt.now - attempt.task.started_at).total_seconds()
            if attempt.carried is not None:
                self._time_left()  # if it ran out during the pause, there is no further look

    @property
    def elapsed(self) -> float:
        """Seconds since the first poke. Between processes the database's clock counts them."""
        return self._earlier + time.monotonic() - self._began

    def pause(self, seconds: float) -> None:
        """Wait, without the slot if possible. `execution_timeout` counts on as if it slept."""
        task = self._task
        if (
            self._can_free_slot
            and isinstance(task, Suspendable)
            and (carry := task._state_to_carry())
        ):
            raise AirflowRescheduleException(_after(min(seconds, self._time_left())), carry)
        self._sleep(seconds)

    def reschedule(self, seconds: float) -> None:
        """Give the slot back. Each poke is then an execution with its own `execution_timeout`."""
        if self._can_free_slot:
            raise AirflowRescheduleException(_after(seconds))
        self._sleep(seconds)

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        self.pokes += 1

    def _time_left(self) -> float:
        limit = self._task.execution_timeout
        if not (limit and self._can_free_slot):
            return math.inf
        if (left := limit.total_seconds() - self.elapsed) <= 0:
            raise AirflowTaskTimeout(
                f"The task ran past its execution_timeout of {limit.total_seconds():g} s."
            )
        return left


def _after(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)
