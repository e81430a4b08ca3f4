"""Running one attempt of a task: from its templates to its outcome and callbacks."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from orchestrator.authoring import current, exceptions
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.context.callables import determine_kwargs, finish_call, parameters_of
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_context import Context, context_to_airflow_vars
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.logs import display_text, task_log
from orchestrator.authoring.states import task_state
from orchestrator.authoring.tasks.arguments import as_list
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.mapped_operator import MappedOperator
from orchestrator.authoring.tasks.resources import memory_wanted
from orchestrator.authoring.templates.rendering import Renderer
from orchestrator.core import limits
from orchestrator.core.runs.retries import state_after
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import Ending, TaskState
from orchestrator.core.wording import TASK_FAILED
from orchestrator.operators.branching import ends_by_skipping
from orchestrator.process import usage
from orchestrator.protocol.jobs import Attempt, Mode
from orchestrator.protocol.listeners import TASK_HOOKS
from orchestrator.protocol.notices import Outcome, Rendered, TimeLimit
from orchestrator.protocol.questions import PushXCom
from orchestrator.protocol.xcom_codec import WithheldInput
from orchestrator.runtime import debugging
from orchestrator.runtime.execution import callbacks, deferral, extra_links
from orchestrator.runtime.execution.listener_calls import Listeners
from orchestrator.runtime.execution.return_value import Result, result_of
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import cause_of_failure, message_of, one_line, user_traceback

# How often links are worked out while the task runs: at its start, and as it pushes XComs.
_EARLY_LOOKS_AT_LINKS = 20
_NOT_RETRIED = (exceptions.AirflowFailException, exceptions.AirflowSensorTimeout)


class TaskRun:
    """One attempt of a task in this process: it renders, executes, reports and calls back."""

    def __init__(self, job: Attempt, task: BaseOperator, *, can_defer: bool = False) -> None:
        """Prepare the attempt. Unless it can defer, it will wait for its triggers in place."""
        self.job, self._can_defer = job, can_defer
        self.supervisor = current.supervisor()
        self.ti = ti = TaskInstance.from_info(job.task, DagRun.from_info(job.run, task.dag))
        ti.task = self.task = task.prepare_for_execution()
        vars(ti).update(task._instance_settings)
        ti.log_url, ti.test_mode = job.log_url, job.mode is Mode.TEST
        ti._context = self.context = Context.of(ti)
        self._shown = Rendered({})
        self._early_looks = _EARLY_LOOKS_AT_LINKS
        self._pid = os.getpid()
        self._retries = task.retries
        self._listeners = Listeners.find()
        self._stopped = False
        self._deadline: float | None = None  # of execution_timeout

    def run(self) -> None:
        """Run the attempt, and tell the supervisor its outcome."""
        with current.using(attempt=self.job, context=self.context):
            try:
                outcome = self._run_steps()
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._end_if_forked(error)
                # While it is being handled, so that a callback finds it in `sys.exc_info()`.
                self._report(self._outcome_of(error))
            else:
                self._end_if_forked(None)
                self._report(outcome)

    def stop(self, signal_number: int, frame: object) -> None:
        """Handle SIGTERM: call `on_kill`, and interrupt the task."""
        if os.getpid() != self._pid:  # a process that the task forked
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
        if not self._stopped:
            self._stopped = True
            if self.ti.end_date is None:
                self._kill()
            raise exceptions.AirflowTaskTerminated("The task was told to stop.")

    def _run_steps(self) -> Outcome:
        is_replay, is_again = current.is_replay(), self.job.task.tries > 1 or self.job.reschedules
        if is_again and xcom_backends.is_custom() and not is_replay:
            xcom_backends.purge_earlier(self.ti)
        self._render()
        task, context = self.task, self.context
        os.environ.update(context_to_airflow_vars({"ti": self.ti, "task": task}, True))
        if self.job.carried is None:  # otherwise it only goes on waiting
            is_airflow_3 = current.dialect() is Dialect.AIRFLOW_3
            if self._listeners and is_airflow_3:
                self._listeners.task_running(self.ti)
            if task._pre_execute_hook:
                finish_call(task._pre_execute_hook(context), context)
            if _has_own(task, "pre_execute"):
                _call_step(task.pre_execute, context=context)
            if not is_replay:
                callbacks.call_each(as_list(task.on_execute_callback), context)
            if self._listeners and not is_airflow_3:
                self._listeners.task_running(self.ti)
        try:
            value = self._execute()
        except exceptions.TaskDeferred as deferred:
            return self._defer(deferred)
        result = result_of(self.ti, value)
        self._post_execute(value, result)
        assets = (
            context.original_value("outlet_events").updates(task.outlets) if task.outlets else ()
        )
        return Outcome(Ending.SUCCESS, None, *result, skip=self.ti.tasks_to_skip, assets=assets)

    def _render(self) -> None:
        if isinstance(self.task, MappedOperator):
            shared = memory_wanted(self.task)
            self.ti.task = self.task = self.task.unmap(self.context)
            if (own := memory_wanted(self.task)) != shared:
                self.supervisor.tell(own)
        task = self.task
        if task.run_as_user and not current.is_replay():
            from orchestrator.runtime.execution import impersonation

            impersonation.require_current(task.run_as_user)
        if task._params or task.dag.params or self.ti.dag_run.conf:
            task.params = self.context.original_value("params")
        if type(task).prepare_template is not BaseOperator.prepare_template:
            task.resolve_template_files()
            task.prepare_template()
        task.render_template_fields(self.context)
        self._show_fields()
        if extra_links.may_have_any(task):
            self.ti._after_push = self._show_early_links
            self._show_early_links()

    def _show_fields(self) -> None:
        values = ((name, getattr(self.task, name, None)) for name in self.task.template_fields)
        self._show(fields={name: display_text(v) for name, v in values if _has_content(v)})

    def _show(self, **changes: Any) -> None:
        """Change what is shown with the task. What an earlier try has shown is replaced."""
        before, self._shown = self._shown, replace(self._shown, **changes)
        if self._shown != before or ("links" in changes and self.job.task.tries > 1):
            self.supervisor.tell(self._shown)

    def _show_early_links(self) -> None:
        if self._early_looks > 0:
            self._early_looks -= 1
            self._show(links=extra_links.addresses(self.ti, is_final=False))

    def _show_final_links(self, context: object) -> None:
        self._show(links=extra_links.addresses(self.ti, is_final=True))

    def _execute(self) -> Any:
        try:
            with self._time_limit():
                return deferral.execute(
                    self.task, self.context, self.job.resumption, in_place=not self._can_defer
                )
        except SystemExit as error:
            self._end_if_forked(error)
            if error.code in (None, 0) and current.dialect() is Dialect.AIRFLOW_2:
                return None
            raise

    def _defer(self, deferred: exceptions.TaskDeferred) -> Outcome:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        return deferral.outcome_of(deferred, self.task, self.job.source.file, left)

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        if not (timeout := self.task.execution_timeout):
            yield
            return
        seconds = timeout.total_seconds()
        message = f"The task ran past its execution_timeout of {seconds:g} s."
        goes_on = self.job.carried is not None or deferral.has_used_up_time(self.job.resumption)
        if goes_on and self.job.task.started_at:
            seconds = max(0, seconds - (self.job.now - self.job.task.started_at).total_seconds())
        self._deadline = time.monotonic() + seconds
        self.supervisor.tell(TimeLimit(seconds, message))
        try:
            if not seconds:
                raise exceptions.AirflowTaskTimeout(message)
            with alarm(seconds, lambda: exceptions.AirflowTaskTimeout(message)):
                yield
        except exceptions.AirflowTaskTimeout:
            self._kill()
            raise
        finally:
            self.supervisor.tell(TimeLimit(None))

    def _post_execute(self, value: Any, result: Result) -> None:
        task, context = self.task, self.context
        if not task._post_execute_hook and not _has_own(task, "post_execute"):
            return
        if ends_by_skipping(self.ti):
            return
        if current.dialect() is Dialect.AIRFLOW_2:  # there the result stays, though this may raise
            for key, text in result.xcoms.items():
                self.supervisor.ask(PushXCom(key, text))
        if task._post_execute_hook:
            finish_call(task._post_execute_hook(context, value), context)
        _call_step(task.post_execute, context=context, result=value)

    def _kill(self) -> None:
        try:
            self.task.on_kill()
        except Exception as error:
            log_failure(f"on_kill() failed.\n{user_traceback(error)}")

    def _end_if_forked(self, error: BaseException | None) -> None:
        """Exit if this is a process that the task forked, which must not report in its place."""
        if os.getpid() != self._pid:
            code = error.code if isinstance(error, SystemExit) else error
            os._exit(code if isinstance(code, int) else int(code is not None))

    def _outcome_of(self, error: BaseException) -> Outcome:
        """Turn what the task raised into an outcome: rescheduled, skipped or failed."""
        if isinstance(error, exceptions.AirflowRescheduleException):
            delay = (error.reschedule_date.timestamp()) - datetime.now(UTC).timestamp()
            return Outcome(Ending.RESCHEDULE, delay=max(0.0, delay), carry=error.carry)
        if isinstance(error, exceptions.AirflowSkipException):
            reason = one_line(error) if message_of(error) else "it raised AirflowSkipException"
            task_log.info("Skipped: %s", reason)
            return Outcome(Ending.SKIPPED, reason)
        self.context["exception"] = error
        if isinstance(error, WithheldInput):
            return Outcome(Ending.FAILED_FOR_GOOD, str(error))
        if type(error).__name__ == "BdbQuit" and debugging.was_quit():
            return Outcome(Ending.FAILED_FOR_GOOD, "The debugger was quit, or its input ended.")
        log_failure(f"{TASK_FAILED}\n{user_traceback(error)}")
        if not self._stopped:
            debugging.stop_at(error)
        ending = Ending.FAILED_FOR_GOOD if self._forbids_retry(error) else Ending.FAILED
        if isinstance(error, SystemExit):
            failure = Outcome(
                ending, display_text(f"The task called sys.exit({error.code!r}).", 200)
            )
        else:
            failure = Outcome(ending, cause_of_failure(error))
        if ending is Ending.FAILED and self.task.retry_policy is not None and not self._stopped:
            from orchestrator.runtime.execution.retry_decisions import apply_policy

            return apply_policy(failure, self.ti, error, self.context, may_wait=self._can_defer)
        return failure

    def _forbids_retry(self, error: BaseException) -> bool:
        if current.dialect() is Dialect.AIRFLOW_2 and self._retries and not self.task.retries:
            return True  # the task has given them up
        if isinstance(error, exceptions.AirflowTaskTerminated):
            # Only if the task raised it: one that a signal stopped keeps its retries.
            return current.dialect() is Dialect.AIRFLOW_3 and not self._stopped
        return isinstance(error, _NOT_RETRIED) or debugging.was_quit()

    def _report(self, outcome: Outcome) -> None:
        """Send the outcome to the supervisor, and then run the callbacks that it calls for."""
        if self._stopped and (outcome.ending is Ending.SUCCESS or outcome.deferral):
            outcome = Outcome(Ending.FAILED, "The task was told to stop.")
        self._render_map_index()
        state = state_after(outcome.ending, self.job.task.tries, self.job.task.max_tries)
        self.ti.finish(task_state(state))
        if self._stopped:  # a job reports its end, unless a person has stopped it
            outcome = replace(outcome, owes_callbacks=True)
        if self.task.overwrite_rtif_after_execution:
            self._show_fields()
        if (
            due := []
            if self._stopped or current.is_replay()
            else self._due_in_state(state, outcome)
        ):
            reason = f"its callbacks ran for more than {limits.CALLBACK_SECONDS:g} s"
            self.supervisor.tell(TimeLimit(limits.CALLBACK_SECONDS, reason))
            self.supervisor.tell(usage.own())
            outcome = replace(outcome, callbacks_follow=True)
        self.supervisor.tell(outcome)
        callbacks.call_each(due, self.context)

    def _due_in_state(self, state: TaskState, outcome: Outcome) -> callbacks.Callbacks:
        """What follows an outcome, in Airflow's order: links, callbacks and listeners."""
        due, listeners = callbacks.due_in_state(self.task, state), self._listeners
        if state not in TASK_HOOKS:
            return due
        if self.ti._after_push:  # now that the return value can be read too
            due.insert(0, self._show_final_links)
        if listeners is None:
            return due
        if outcome.assets:
            due.append(lambda _: listeners.assets_changed(outcome.assets, self.ti))
        error = self.context.get("exception")
        is_first = error is not None and current.dialect() is Dialect.AIRFLOW_2
        due.insert(
            0 if is_first else len(due), lambda _: listeners.task_ended(self.ti, state, error)
        )
        return due

    def _render_map_index(self) -> None:
        """Render `map_index_template`, last, as it may use what the task put in its context."""
        if self.job.task.map_index >= 0 and (template := self.context.get("map_index_template")):
            try:
                label = Renderer(self.task, self.context, template_ext=()).render(template)
            except Exception as error:
                task_log.warning("Cannot render map_index_template: %s", one_line(error))
            else:
                self.ti.rendered_map_index = display_text(str(label), limits.ID_LENGTH)
                self._show(map_label=self.ti.rendered_map_index)


def let_sigterm_kill_forks() -> None:
    """Drop our handler in each process that a task forks.

    Python runs a handler only between two steps, so a pool's worker that is about to wait for a
    lock would miss the signal, and the pool would wait for it for ever. Python also forgets a
    signal that comes as a fork begins, so it is held back until then.
    """
    held = threading.local()

    def hold() -> None:
        held.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, held.mask)

    def drop_handler() -> None:
        if getattr(signal.getsignal(signal.SIGTERM), "__func__", None) is TaskRun.stop:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=drop_handler)


def _has_own(task: BaseOperator, method: str) -> bool:
    """Whether the task overrides a method, in its class or as an attribute of its own."""
    return getattr(getattr(task, method), "__func__", None) is not getattr(BaseOperator, method)


def _call_step(step: Callable[..., Any], **given: Any) -> None:
    """Call `pre_execute` or `post_execute` with its arguments.

    Airflow 2 passes these by name and Airflow 3 by position, so either may be expected.
    """
    positional, by_keyword, takes_any = parameters_of(step)
    if "context" in by_keyword or (set(positional) <= given.keys() and (positional or takes_any)):
        result = step(**determine_kwargs(step, (), given))
    else:
        result = step(*list(given.values())[: len(positional) or None])
    finish_call(result, given["context"])


def _has_content(value: Any) -> bool:
    return bool(value) if isinstance(value, str | list | tuple | dict) else value is not None
