"""Asking a task's retry policy what is to follow a failure."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.exceptions import AirflowTaskTerminated, AirflowTaskTimeout
from orchestrator.authoring.logs import display_text, task_log
from orchestrator.authoring.tasks.retry_policies import RetryAction, RetryDecision
from orchestrator.core import limits
from orchestrator.core.runs.retries import AT_ONCE
from orchestrator.core.states import Ending
from orchestrator.protocol.notices import Outcome
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

_REASON_CHARS = 500


def apply_policy(
    failure: Outcome, ti: TaskInstance, error: BaseException, context: Any, *, may_wait: bool
) -> Outcome:
    """Amend a failure as the policy decides. Unless it `may_wait`, a retry follows at once."""
    decision = _decide(ti, error, context)
    why = f": {display_text(str(decision.reason), _REASON_CHARS)}" if decision.reason else ""
    if decision.action is RetryAction.FAIL:
        failure, verdict = replace(failure, ending=Ending.FAILED_FOR_GOOD), "rules out a retry"
    elif decision.action is RetryAction.DEFAULT or not ti.is_eligible_to_retry():
        return failure
    elif decision.retry_delay is None:
        verdict = "asks for a retry"
    else:
        seconds = max(0.0, decision.retry_delay.total_seconds())
        failure = replace(failure, delay=max(seconds if may_wait else 0, AT_ONCE))
        verdict = f"asks for a retry in {seconds:g} s"
    task_log.info("The retry policy %s%s", verdict, why or ".")
    note = f" (its retry policy {verdict}{why})"
    return replace(failure, reason=(failure.reason or "")[: limits.REASON_CHARS - len(note)] + note)


def _decide(ti: TaskInstance, error: BaseException, context: Any) -> RetryDecision:
    too_slow = f"It was still running after {limits.CALLBACK_SECONDS:g} s."
    try:
        with alarm(limits.CALLBACK_SECONDS, partial(AirflowTaskTimeout, too_slow)):
            decision = ti.task.retry_policy.evaluate(
                exception=error, try_number=ti.try_number, max_tries=ti.max_tries, context=context
            )
        if not isinstance(decision, RetryDecision):
            raise TypeError(f"evaluate() must return a RetryDecision, not {decision!r:.60}.")
    except (KeyboardInterrupt, AirflowTaskTerminated):
        raise
    except BaseException as fault:
        fault.__suppress_context__ = True  # the task's own error is in the log already
        log_failure(f"The retry policy failed, so `retries` decides.\n{user_traceback(fault)}")
        return RetryDecision.default()
    return decision
